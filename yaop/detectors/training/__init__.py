"""The trainer that all recipes share.

`train` is the command. It locks the output with `folder_claim`, and handles a fusion with `fusion_members`. For a
network, `loop` takes steps with `learner` at the rates of `schedule`. Images go from `samples` through `augmentation`
to `batches`. `lessons` chooses those images, and `shared_ground` keeps out any that show another dataset's val or test
ground. `processes` lets several processes train together.
"""
