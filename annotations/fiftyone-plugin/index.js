// The part of yaop's plugin that runs in the browser. It depends on how FiftyOne 1.22's App works inside, so run
// `pytest -m ""` on tests/curation/labelling when you raise that version.
(() => {
  const { Operator, OperatorConfig, executeOperator, registerOperator, types } = window.__foo__;
  const { PluginComponentType, registerComponent } = window.__fop__;
  const { Alert, GlobalStyles, Portal, Snackbar } = window.__mui__;
  const { createElement, useEffect, useState } = window.React;
  const { useRecoilCallback, useRecoilState, useRecoilValue, useSetRecoilState } = window.recoil;
  const state = window.__fos__;
  const PLUGIN = "@yaop/labelling";

  // The App saves on a timer of 3 seconds, and forgets what is unsaved when an image or the tab is closed. Plugins have
  // no way to ask for a save, so this finds that timer by the event that it sends, and makes it faster.
  const SAVE_EVERY_MS = 200;
  const startTimer = window.setInterval.bind(window);
  let save;
  window.setInterval = (task, ms, ...rest) => {
    if (!String(task).includes("annotation:persistenceRequested")) return startTimer(task, ms, ...rest);
    save = task;
    return startTimer(task, SAVE_EVERY_MS);
  };

  const isUnsaved = () => document.querySelector("[data-cy=annotation-save-state][data-settled=false]") !== null;

  // A click or a key that might leave the image waits for the save. The wait has a limit, in case the save fails.
  const MAX_WAIT_MS = 10000;
  const LEAVING_KEYS = ["Escape", "ArrowLeft", "ArrowRight"];
  async function afterSaving(event) {
    const edits = event.key ? !LEAVING_KEYS.includes(event.key) : event.target.closest("canvas, label");
    if (!event.isTrusted || edits || event.target.closest("input, textarea") || !isUnsaved()) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    for (const limit = Date.now() + MAX_WAIT_MS; isUnsaved() && Date.now() < limit; ) {
      await new Promise((resume) => setTimeout(resume, 20));
    }
    event.target.dispatchEvent(new event.constructor(event.type, event));
  }
  window.addEventListener("click", afterSaving, true);
  window.addEventListener("keydown", afterSaving, true);
  // The browser asks before it closes an unsaved tab. Timers stop while it asks, so the save starts here.
  window.addEventListener("beforeunload", (event) => {
    save?.();
    if (isUnsaved()) event.preventDefault();
  });

  // Annotate hides the strip of a site's other views, and the App keeps it hidden if the image is closed in that mode.
  function useAllViews() {
    const [isGroup, isOpen] = [useRecoilValue(state.isGroup), useRecoilValue(state.isModalActive)];
    const mode = state.useModalMode();
    const { activateExploreMode } = state.useModalModeController();
    const showStrip = useSetRecoilState(state.groupMediaIsCarouselVisibleSetting);
    useEffect(() => {
      if (isGroup && !isOpen) activateExploreMode();
    }, [isGroup, isOpen]);
    useEffect(() => {
      // The App restores its own idea of the strip when the mode changes, and this must come after that.
      if (mode === state.ModalMode.EXPLORE) setTimeout(() => showStrip(true));
    }, [mode]);
  }

  // The terminal's warnings stay on the screen until the user closes them, and a training's status while it lasts.
  const POLL_EVERY_MS = 2000;
  const CLOSED_KEY = `yaop-closed-warnings ${new URLSearchParams(location.search).get("proxy")}`;
  function Warnings() {
    const [[warnings, training], setWarnings] = useState([[], ""]);
    const [closed, setClosed] = useState(Number(sessionStorage.getItem(CLOSED_KEY)));
    useEffect(() => {
      const poll = () =>
        fetch(`${window.__fou__.getFetchPathPrefix()}/yaop/warnings`)
          .then((response) => response.json())
          .then(setWarnings, console.warn);
      poll();
      const timer = setInterval(poll, POLL_EVERY_MS);
      return () => clearInterval(timer);
    }, []);
    const close = () => {
      sessionStorage.setItem(CLOSED_KEY, warnings.length);
      setClosed(warnings.length);
    };
    const lines = [...new Set(warnings.slice(closed))];
    const sx = { maxWidth: 440, maxHeight: "30vh", overflowWrap: "anywhere" };
    const alert = createElement(
      Alert,
      { severity: "warning", onClose: close, "data-cy": "yaop-warnings", sx },
      lines.map((line) => createElement("div", { key: line, style: { marginBottom: 6 } }, `yaop: ${line}`)),
    );
    const status = createElement(Alert, { severity: "info", "data-cy": "yaop-training", sx }, training);
    const style = { display: "grid", gap: 6 };
    const both = createElement("div", { style }, lines.length > 0 && alert, training && status);
    return createElement(Portal, null, createElement(Snackbar, { open: Boolean(lines.length || training) }, both));
  }

  // The App clears the grid's filters whenever it reloads the dataset, which every operator asks it to do.
  let beforeReload;
  function useKeptFilters() {
    const [name, reloads] = [useRecoilValue(state.datasetName), useRecoilValue(state.refresher)];
    const [filters, setFilters] = useRecoilState(state.filters);
    useEffect(() => {
      if (beforeReload?.name === name && beforeReload.reloads !== reloads) setFilters(beforeReload.filters);
      beforeReload = { name, reloads, filters };
    }, [name, reloads, filters]);
  }

  // Each request to one of yaop's operators also says what is on the screen. on_screen.py reads that.
  let readScreen = async () => ({});
  function useScreenReport() {
    const annotating = state.useModalMode() === state.ModalMode.ANNOTATE;
    readScreen = useRecoilCallback(({ snapshot }) => async () => {
      const read = (atom) => snapshot.getLoadable(atom).getValue();
      if (!read(state.isModalActive)) return { filters: [read(state.filters), read(state.attributeVisibility)] };
      const filters = [read(state.modalFilters), read(state.modalAttributeVisibility)];
      const hidden = Object.keys(read(state.hiddenLabels));
      // Annotate keeps its selection from plugins, but its editor prints the id of the box or outline.
      const caption = [...document.querySelectorAll("#modal p")].find((each) => each.textContent === "id:");
      const editing = annotating ? caption?.nextSibling.textContent : undefined;
      return { filters, hidden, editing, sample: (await snapshot.getPromise(state.modalSample)).sample._id };
    });
  }

  // Until the open image is renewed after an operator, the App would drop an edit and save its old values instead. So
  // the page takes no input meanwhile. The wait has a limit, in case the operator fails.
  const cover = document.createElement("div");
  cover.style.cssText = "position: fixed; inset: 0; z-index: 1000000; cursor: wait";
  cover.dataset.cy = "yaop-cover";
  let coverTimer;
  function uncoverAfter(ms) {
    clearTimeout(coverTimer);
    coverTimer = setTimeout(() => cover.remove(), ms);
  }
  window.addEventListener("keydown", (event) => cover.isConnected && event.stopImmediatePropagation(), true);

  const send = window.fetch.bind(window);
  window.fetch = async (url, options) => {
    const isOurs = typeof options?.body === "string" && options.body.includes(`"operator_uri":"${PLUGIN}/`);
    if (!isOurs) return send(url, options);
    const request = { ...JSON.parse(options.body), yaop: await readScreen() };
    const response = await send(url, { ...options, body: JSON.stringify(request) });
    if (request.yaop.sample && String(url).endsWith("/execute") && !request.operator_uri.endsWith("read_samples")) {
      document.body.append(cover);
      uncoverAfter(MAX_WAIT_MS);
    }
    return response;
  };

  function Companion() {
    useAllViews();
    useKeptFilters();
    useScreenReport();
    const styles = {
      // The header would put yaop's buttons side by side with no gap.
      "[class*=iconContainer] .material-icons": { margin: "0 5px" },
      // The warnings would cover the end of an operator's form, which says what will change.
      "body:has([data-cy=operators-prompt-modal]) [data-cy=yaop-warnings]": { display: "none" },
      // The keys for drawing an outline are listed in one line, which is wider than a laptop's screen.
      "[data-cy=modal-status-bar]": { width: "max-content", maxWidth: "70%", whiteSpace: "normal !important", background: "#000a" },
      "[data-cy=modal-status-bar] div": { flexWrap: "wrap", justifyContent: "center", rowGap: 0 },
    };
    return [createElement(Warnings, { key: "warnings" }), createElement(GlobalStyles, { key: "styles", styles })];
  }

  // A placement in the header is the one place where a plugin's component stays mounted.
  class PlaceCompanion extends Operator {
    get config() {
      return new OperatorConfig({ name: "place_companion", label: "Show yaop's warnings", unlisted: true });
    }

    async resolvePlacement() {
      return new types.Placement(types.Places.HEADER_ACTIONS, new types.ComponentView("YaopCompanion"));
    }
  }

  // The App keeps its copy of every image that was ever opened, even through `reload_dataset`.
  // After an operator has changed the samples, this fetches those again.
  const OPENED = "-modal";
  class RenewOpened extends Operator {
    get config() {
      return new OperatorConfig({ name: "renew_opened", label: "Renew the opened images", unlisted: true });
    }

    useHooks() {
      return { updateSamples: state.useUpdateSamples() };
    }

    async execute({ hooks }) {
      const records = state.getCurrentEnvironment().getStore().getSource().getRecordIDs();
      const ids = records.filter((id) => id.endsWith(OPENED)).map((id) => id.slice(0, -OPENED.length));
      if (ids.length) {
        const callback = ({ result }) => {
          hooks.updateSamples(result.samples.map((sample) => [sample._id, sample]));
          uncoverAfter(SAVE_EVERY_MS);
        };
        await executeOperator(`${PLUGIN}/read_samples`, { ids }, { callback, skipOutput: true });
      } else uncoverAfter(0);
    }
  }

  const type = PluginComponentType.Component;
  registerComponent({ name: "YaopCompanion", label: "yaop", component: Companion, type, activator: () => true });
  registerOperator(PlaceCompanion, PLUGIN);
  registerOperator(RenewOpened, PLUGIN);
})();
