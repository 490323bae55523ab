/** The diffraction pattern beside the virtual image. A shape on each chooses what the other shows. */
import { button, press, segments } from "./controls.js";
import { format, html, same, setText } from "./dom.js";
import { Panel, plainGeometry } from "./panel.js";
import { ShapeEditor } from "./shapes.js";

/** @typedef {import("./store.js").Store} Store */
/** @typedef {import("./types.js").Shape["kind"]} Kind */

/**
 * @param {Panel} panel
 * @param {"detector" | "positions"} setting
 * @param {[Kind, string][]} kinds
 * @param {HTMLElement[]} extras
 */
function addShapeBar(panel, setting, kinds, extras) {
    const editor = new ShapeEditor(panel, setting);
    const choice = segments(`Shape of the ${setting}`, kinds, (kind) => editor.change({ kind }));
    panel.store.watch([setting], () => choice.show(editor.shape().kind));
    panel.header.after(html("div", { class: "toolbar" }, choice.element, ...extras));
    panel.stage.element.after(editor.element);
}

/**
 * @param {Store} store
 * @param {"bright" | "dark"} name
 * @param {string} text
 * @returns {HTMLElement}
 */
function preset(store, name, text) {
    const element = button(text, () => store.state.disk && store.set("detector", store.state.disk[name]),
        { disabled: true });
    store.watch(["disk", "detector"], () => {
        const { disk, detector } = store.state;
        element.disabled = !disk;
        press(element, Boolean(disk && same(disk[name], detector)));
    });
    return element;
}

/**
 * The angle between the detector's pixels, if it is known.
 * @param {Store} store
 * @returns {number | undefined}
 */
function detectorStepMrad({ state: { focus, disk, scan } }) {
    if (!focus) return undefined;
    const { detector_step_mrad: given, semiangle_mrad: semiangle } = focus.calibration;
    return given || (semiangle && disk ? semiangle / disk.radius : scan && scan.recorded.detector_step_mrad);
}

/**
 * @param {Store} store
 * @returns {Panel}
 */
function patternPanel(store) {
    const panel = new Panel(store, {
        name: "pattern",
        title: "Diffraction pattern",
        look: { log: true, map: "Grey", low: 0.5, high: 99.5 },
        where([row, column], { step, unit }) {
            const { disk } = store.state;
            if (!disk || unit !== "mrad") return `${row}, ${column}`;
            const angle = step[0] * Math.hypot(row - disk.center[0], column - disk.center[1]);
            return `${row}, ${column} (${format(angle, 3)} mrad)`;
        },
    });
    addShapeBar(panel, "detector",
        [["disk", "Disk"], ["annulus", "Annulus"], ["rectangle", "Rectangle"], ["point", "Point"]],
        [preset(store, "bright", "Bright field"), preset(store, "dark", "Dark field")]);
    store.watch(["pattern", "disk", "focus"], () => {
        const { pattern } = store.state;
        const step = detectorStepMrad(store);
        if (!pattern) return;
        panel.show(pattern, plainGeometry(pattern.size, [step || 1, step || 1], step ? "mrad" : "px"));
        setText(panel.note, pattern.count === 1 ? "at one position" : `mean of ${pattern.count} positions`);
    });
    return panel;
}

/**
 * @param {Store} store
 * @returns {Panel}
 */
function imagePanel(store) {
    const panel = new Panel(store, {
        name: "image",
        title: "Virtual image",
        look: { log: false, map: "Grey", low: 0.5, high: 99.5 },
        where: ([row, column]) => `${row}, ${column}`,
    });
    addShapeBar(panel, "positions",
        [["all", "Whole scan"], ["point", "Point"], ["disk", "Circle"], ["rectangle", "Box"]], []);
    store.watch(["image", "focus"], () => {
        const { image, focus } = store.state;
        const step = focus && focus.calibration.scan_step_A;
        if (!image) return;
        panel.show(image, plainGeometry(image.size, step || [1, 1], step ? "Å" : "px"));
        setText(panel.note, image.count === 1 ? "from one pixel" : `sum of ${image.count} pixels`);
    });
    return panel;
}

/** @type {(store: Store) => HTMLElement} */
export const exploreView = (store) =>
    html("main", { class: "explore" }, patternPanel(store).element, imagePanel(store).element);
