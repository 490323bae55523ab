/** Multislice: its button, the picture that sharpens with each pass, and a slider for the depth. */
import { button, section, segments, slider } from "./controls.js";
import { clamp, format, html, setText } from "./dom.js";
import { canFocus } from "./microscope.js";
import { Panel, plainGeometry } from "./panel.js";

/** @typedef {import("./store.js").Store} Store */

/**
 * @param {Store} store
 * @returns {HTMLElement[]}
 */
function runCard(store) {
    const busy = () => Boolean(store.state.status && store.state.status.task);
    const run = button("Run multislice", () => store.act(busy() ? "cancel" : "multislice"), { class: "primary" });
    const save = button("Save slices", () => store.act("save-multislice"));
    const verdict = html("p", { class: "verdict" });
    const warnings = html("ul", { class: "warnings", "aria-label": "Reasons" });
    store.watch(["status", "multislice", "focus"], () => {
        const { multislice: last } = store.state;
        const record = last && last.record;
        setText(run, busy() ? "Cancel" : "Run multislice");
        run.toggleAttribute("disabled", !canFocus(store));
        save.toggleAttribute("disabled", busy() || !record);
        const percent = format(100 * clamp((last && last.unexplained) || 0, 0, 1), 2);
        const judged = !record ? "" : record.fit.trusted ? "The slices are trusted. " : "The slices are not trusted. ";
        const advice = canFocus(store) ? "This finds the optics and the thickness by itself. It may take minutes."
            : "Give the voltage, semiangle and scan step first, under Focus.";
        setText(verdict, last ? `${judged}Pass ${last.pass} left ${percent}% unexplained.` : advice);
        verdict.className = `verdict ${record ? (record.fit.trusted ? "good" : "bad") : ""}`;
    });
    store.watch(["multislice"], () => {
        const record = store.state.multislice && store.state.multislice.record;
        warnings.replaceChildren(...(record ? record.warnings : []).map(({ message }) => html("li", {}, message)));
    });
    return [html("div", { class: "fit-row" }, run, save), html("div", { class: "fit" }, verdict, warnings)];
}

/**
 * @param {Store} store
 * @returns {HTMLElement}
 */
function depthSection(store) {
    const shown = segments("Slices shown", [["sum", "Sum"], ["one", "One slice"]],
        (choice) => store.set("depth", choice === "sum" ? null : 0));
    const depth = slider(store, "Slice", "nm", (depthNm) => {
        const { multislice: last } = store.state;
        if (last && last.slice_nm) store.set("depth", clamp(Math.floor(depthNm / last.slice_nm), 0, last.slices - 1));
    });
    const element = section("Depth below the entrance face", shown.element, depth.element);
    element.open = element.hidden = true;
    store.watch(["multislice", "depth"], () => {
        const { multislice: last, depth: slice } = store.state;
        element.hidden = !last || last.slices < 2;
        if (!last) return;
        const depthNm = (Math.min(slice || 0, last.slices - 1) + 0.5) * last.slice_nm;
        shown.show(typeof slice === "number" ? "one" : "sum");
        depth.show(depthNm, undefined);
        depth.place(depthNm, 0, last.slices * last.slice_nm, last.slice_nm / 8);
    });
    return element;
}

/**
 * @param {Store} store
 * @returns {HTMLElement}
 */
export function depthView(store) {
    const panel = new Panel(store, {
        name: "slice",
        title: "Slices",
        look: { log: false, map: "Grey", low: 0.1, high: 99.9 },
        where: ([row, column], { step }) => `${format(row * step[0])}, ${format(column * step[1])} Å`,
    });
    store.watch(["slice"], () => {
        const { slice } = store.state;
        if (slice) panel.show(slice, plainGeometry(slice.size, slice.step, "Å"));
    });
    return html("main", { class: "depth" }, panel.element, html("aside", {}, ...runCard(store), depthSection(store)));
}
