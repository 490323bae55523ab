/** Undo, redo and reset. Every settled change of the focus is a step, whoever made it. */
import { button, iconButton } from "./controls.js";
import { html, same } from "./dom.js";

/** @typedef {import("./store.js").Store} Store */

const MOST_STEPS = 50;

/**
 * @param {Store} store
 * @param {number} by -1 to undo, 1 to redo.
 */
export function stepHistory(store, by) {
    const { history, status } = store.state;
    if (!history || !history.steps[history.at + by] || (status && status.task)) return;
    store.set("history", { ...history, at: history.at + by });
    store.setFocus(history.steps[history.at + by]);
}

/**
 * Back to the last fit. Before one, back to the start, but with the microscope as it was typed.
 * @param {Store} store
 */
function reset(store) {
    const { fit, scan, focus } = store.state;
    if (!scan || !focus) return;
    const { voltage_kV, semiangle_mrad, scan_step_A } = focus.calibration;
    const start = { ...scan.start.calibration, voltage_kV, semiangle_mrad, scan_step_A };
    if (semiangle_mrad !== scan.start.calibration.semiangle_mrad) delete start.detector_step_mrad;
    store.setFocus({ ...focus, calibration: fit ? fit.focus.calibration : start });
}

/**
 * @param {Store} store
 * @param {HTMLElement} last Another button for the row.
 * @returns {HTMLElement}
 */
export function historyBar(store, last) {
    const undo = iconButton("undo", "Undo", () => stepHistory(store, -1));
    const redo = iconButton("redo", "Redo", () => stepHistory(store, 1));
    store.watch(["focus"], () => {
        const { focus, notice, history: { steps, at } = { steps: [], at: -1 } } = store.state;
        if (!focus || store.moving || same(focus, steps[at])) return;
        // A refused value comes back as the one before it, and is no step to return to.
        const refused = notice && notice.error && same(focus, steps[at - 1]);
        const kept = refused ? steps.slice(0, at) : [...steps.slice(0, at + 1), focus].slice(-MOST_STEPS);
        store.set("history", { steps: kept, at: kept.length - 1 });
    });
    store.watch(["history"], () => {
        const { history } = store.state;
        undo.disabled = !history || history.at === 0;
        redo.disabled = !history || history.at === history.steps.length - 1;
    });
    return html("div", { class: "buttons history" }, undo, redo,
        button("Reset", () => reset(store), { class: "quiet", title: "Back to the last fit, or to the start" }), last);
}
