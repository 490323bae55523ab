/** The phase with its FFT, the probe and the phase plate, beside everything that changes them. */
import { button, press, section } from "./controls.js";
import { format, html, pair, same, setText } from "./dom.js";
import { fitCard } from "./fit.js";
import { historyBar } from "./history.js";
import { canFocus, microscopeForm } from "./microscope.js";
import { imageSection, opticsSections } from "./optics.js";
import { Panel, centred, fftPlan, plainGeometry } from "./panel.js";
import { Pins } from "./pins.js";
import { regionSection } from "./regions.js";
import { spotPanel } from "./spot.js";

/** @typedef {import("./store.js").Store} Store */
/** @typedef {import("./types.js").Picture} Picture */
/** @typedef {import("./stage.js").Geometry} Geometry */

/**
 * Counts in scan positions, so that boxes and the zoom stay in place whatever the upsampling and the crop.
 * @param {Picture} picture
 * @param {import("./types.js").Pair} scan
 * @returns {Geometry}
 */
function phaseGeometry(picture, scan) {
    const region = /** @type {import("./types.js").Focus} */ (picture.of).region || [0, scan[0], 0, scan[1]];
    const size = pair((axis) => region[2 * axis + 1] - region[2 * axis]);
    const pitch = pair((axis) => size[axis] / picture.size[axis]);
    const step = pair((axis) => picture.step[axis] / pitch[axis]);
    return { ...plainGeometry(size, step, "Å", [region[0], region[2]]), pitch };
}

/**
 * @param {Store} store
 * @returns {{phase: Panel, dark: Panel, fft: Panel, probe: Panel, plate: Panel}}
 */
function makePanels(store) {
    const look = { log: false, map: "Grey", low: 0.1, high: 99.9 };
    return {
        phase: new Panel(store, {
            name: "phase",
            title: "Phase",
            look: { ...look, lowPass: 0 },
            where: ([row, column]) => `${format(row)}, ${format(column)}`,
        }),
        dark: new Panel(store, {
            name: "dark", title: "Dark field", look, where: ([row, column]) => `${row}, ${column}`,
        }),
        fft: new Panel(store, fftPlan("fft")),
        probe: new Panel(store, {
            name: "probe", title: "Probe", plain: true, look: { ...look, map: "Inferno", high: 100 }, where: () => "",
        }),
        plate: new Panel(store, {
            name: "plate",
            title: "Phase plate",
            plain: true,
            look: { ...look, map: "Cyclic" },
            limits: [-Math.PI, Math.PI],
            where: () => "",
        }),
    };
}

/**
 * @param {Store} store
 * @param {ReturnType<makePanels>} panels
 * @param {Pins} pins
 */
function showPictures(store, panels, pins) {
    const { phase, fft, probe, plate } = pins.peeked ? pins.peeked.pictures : store.state;
    const { scan, focus, dark } = store.state;
    if (!phase || !scan) return;
    const seen = phaseGeometry(phase, scan.scan);
    panels.phase.show(phase, seen);
    if (dark) panels.dark.show(dark, { ...seen, first: [0, 0], pitch: [1, 1] });
    if (fft) {
        // A preview without upsampling reaches fewer frequencies. It keeps the scale, so that the spots stay put.
        const [old, geometry] = [panels.fft.stage.geometry, centred(fft, "Å⁻¹")];
        if (old && fft.preview) {
            const span = pair((axis) => Math.round((old.field.span[axis] * old.step[axis]) / geometry.step[axis]));
            geometry.field = centred({ ...fft, size: span }, "").field;
        }
        panels.fft.show(fft, geometry);
    }
    if (probe) panels.probe.show(probe, centred(probe, "Å"));
    if (plate) panels.plate.show(plate, centred(plate, "mrad"));
    const exact = !phase.preview && same(phase.of, focus);
    const thinned = phase.share && phase.share > 1 ? `, from 1 in ${phase.share} pixels` : "";
    const state = phase.preview ? `Preview${thinned}` : exact ? "Exact" : "Updating";
    setText(panels.phase.note, pins.peeked ? pins.peeked.name : state);
    panels.phase.note.className = exact && !pins.peeked ? "note" : "note chip";
}

/**
 * The dark field shows the same field as the phase, and zooms with it.
 * @param {Store} store
 * @param {ReturnType<makePanels>} panels
 */
function addDarkField(store, { phase, dark }) {
    const shown = () => store.state.beside === "dark";
    const toggle = button("Dark field", () => store.set("beside", shown() ? "nothing" : "dark"),
        { class: "quiet", title: "Show the dark field beside the phase" });
    phase.header.append(toggle);
    phase.stage.twin = dark.stage;
    dark.stage.twin = phase.stage;
    dark.element.hidden = true;
    store.watch(["beside", "dark", "scan"], () => {
        const { dark: picture } = store.state;
        press(toggle, shown());
        dark.element.hidden = !shown();
        if (picture) setText(dark.note, picture.count ? "all outside the disk" : "the disk fills the detector");
    });
}

/**
 * @param {Store} store
 * @returns {HTMLElement}
 */
export function focusView(store) {
    const panels = makePanels(store);
    /** @type {Pins} */
    const pins = new Pins(store, () => showPictures(store, panels, pins));
    const tuning = html("div", {}, ...opticsSections(store), imageSection(store), regionSection(store, panels.phase),
        section("Microscope", microscopeForm(store)));
    const tools = html("div", {}, historyBar(store, pins.button), pins.element);
    const side = html("aside", {}, ...fitCard(store), tools, tuning);
    const question = html("div", { class: "question", hidden: true }, html("h2", {}, "Focusing needs three numbers"),
        html("p", {}, "The file does not record them all. Exploring works without them."), microscopeForm(store));
    const work = html("div", { class: "work" }, ...Object.values(panels).map((panel) => panel.element),
        spotPanel(panels.fft), side);
    addDarkField(store, panels);
    store.watch(["phase", "dark", "fft", "probe", "plate", "focus"], () => showPictures(store, panels, pins));
    store.watch(["focus"], () => {
        work.hidden = !canFocus(store);
        question.hidden = canFocus(store);
    });
    store.watch(["status"], () => {
        const { status } = store.state;
        for (const element of [tools, tuning]) element.toggleAttribute("inert", Boolean(status && status.task));
    });
    return html("main", { class: "focus" }, question, work);
}
