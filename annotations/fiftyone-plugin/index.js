// The App keeps its copy of every image that was ever opened, even through `reload_dataset`.
// After an operator has changed the samples, this fetches those again.
(() => {
  const { Operator, OperatorConfig, executeOperator, registerOperator } = window.__foo__;
  const { getCurrentEnvironment, useUpdateSamples } = window.__fos__;
  const PLUGIN = "@yaop/labelling";
  const OPENED = "-modal";

  class RenewOpened extends Operator {
    get config() {
      return new OperatorConfig({ name: "renew_opened", label: "Renew the opened images", unlisted: true });
    }

    useHooks() {
      return { updateSamples: useUpdateSamples() };
    }

    async execute({ hooks }) {
      const records = getCurrentEnvironment().getStore().getSource().getRecordIDs();
      const ids = records.filter((id) => id.endsWith(OPENED)).map((id) => id.slice(0, -OPENED.length));
      if (ids.length) {
        const callback = ({ result }) => hooks.updateSamples(result.samples.map((sample) => [sample._id, sample]));
        await executeOperator(`${PLUGIN}/read_samples`, { ids }, { callback, skipOutput: true });
      }
    }
  }

  registerOperator(RenewOpened, PLUGIN);
})();
