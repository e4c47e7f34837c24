"""Boards, submissions, their verification and the site."""
