/** The diffraction pattern beside the virtual image. A shape on each chooses what the other shows. */
import { button, press, segments, select } from "./controls.js";
import { format, html, pair, same, setText } from "./dom.js";
import { WHEEL, isVector } from "./paint.js";
import { Panel, centred, fftPlan, plainGeometry } from "./panel.js";
import { ShapeEditor } from "./shapes.js";

/** @typedef {import("./store.js").Store} Store */
/** @typedef {import("./types.js").Shape["kind"]} Kind */
/** @typedef {import("./types.js").Signal} Signal */

/** @type {[Signal, string][]} */
const SIGNALS = [["sum", "Sum"], ["com", "Centre of mass"], ["divergence", "Divergence"], ["icom", "iCoM"]];
/** With a calibration, and without. */
const UNITS = { sum: ["", ""], com: ["mrad", "pixels"], divergence: ["mrad/Å", "pixels a step"], icom: ["rad", ""] };

/** @type {(store: Store) => import("./types.js").Settings["signal"]} */
const signalOf = (store) => store.state.signal || { kind: "sum", fft: false };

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
 * @returns {HTMLElement[]}
 */
function signalControls(store) {
    const kind = select("Signal", SIGNALS,
        (value) => store.set("signal", { ...signalOf(store), kind: /** @type {Signal} */ (value) }));
    const fft = button("FFT", () => store.set("signal", { ...signalOf(store), fft: !signalOf(store).fft }));
    store.watch(["signal", "scan"], () => {
        kind.value = signalOf(store).kind;
        press(fft, signalOf(store).fft);
    });
    return [kind, fft];
}

/**
 * @param {import("./types.js").Picture} image
 * @returns {string}
 */
function describe({ com, count }) {
    if (!com) return count === 1 ? "from one pixel" : `sum of ${count} pixels`;
    if (!com.oriented) return "in the detector's axes, until you fit under Focus";
    const unit = UNITS[com.kind][com.calibrated ? 0 : 1];
    return `in scan axes${unit && ` and ${unit}`}, from ${count} pixels`;
}

/** @returns {HTMLElement} The key to the hues of the centre of mass. */
function colourWheel() {
    const wheel = html("div", { class: "wheel", role: "img", "aria-label": "Colour wheel", hidden: true });
    const hues = WHEEL.map((colour) => `#${colour.toString(16).padStart(6, "0")}`);
    wheel.style.background = `radial-gradient(closest-side, #000, #0000), conic-gradient(from 90deg, ${hues})`;
    return wheel;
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
        [["all", "Whole scan"], ["point", "Point"], ["disk", "Circle"], ["rectangle", "Box"]], signalControls(store));
    const wheel = colourWheel();
    panel.stage.element.append(wheel);
    store.watch(["image", "focus"], () => {
        const { image, focus } = store.state;
        const step = focus && focus.calibration.scan_step_A;
        if (!image) return;
        panel.show(image, plainGeometry(image.size, step || [1, 1], step ? "Å" : "px"));
        setText(panel.note, describe(image));
        wheel.hidden = !isVector(image);
        panel.contrast.map.hidden = isVector(image);
    });
    return panel;
}

/**
 * @param {Store} store
 * @returns {Panel}
 */
function transformPanel(store) {
    const panel = new Panel(store, { ...fftPlan("transform"), label: "Transform of the image" });
    panel.element.hidden = true;
    store.watch(["transform", "signal", "focus"], () => {
        const { transform, image, focus } = store.state;
        const scanStep = focus && focus.calibration.scan_step_A;
        panel.element.hidden = !signalOf(store).fft;
        if (!transform || !image) return;
        const step = pair((axis) => transform.step[axis] / (scanStep ? scanStep[axis] : 1));
        panel.show(transform, centred({ size: transform.size, step }, scanStep ? "Å⁻¹" : "px⁻¹"));
        setText(panel.note, isVector(image) ? "of the divergence" : "of the image");
    });
    return panel;
}

/** @type {(store: Store) => HTMLElement} */
export const exploreView = (store) => html("main", { class: "explore" },
    ...[patternPanel, imagePanel, transformPanel].map((make) => make(store).element));
