/** A spot of the phase's FFT: G over the detector, beside the model's and their difference. */
import { iconButton } from "./controls.js";
import { format, html, pair, same, setText, svg } from "./dom.js";
import { Painter, limitsOf, pixelsOf } from "./paint.js";

/** @typedef {import("./store.js").Store} Store */
/** @typedef {import("./types.js").Pair} Pair */
/** @typedef {import("./types.js").Spot} Spot */

const COLUMNS = ["Measured", "Model", "Difference"];
const ROWS = ["Amplitude", "Phase"];
/** How near to a spot a click must be, and how far the pointer may stray before it pans instead. */
const REACH_PX = 8;
const STRAY_PX = 4;

/** @type {(store: Store) => Spot | undefined} The spot of the present pick, once it has come. */
const spotOf = ({ state: { pick, spot } }) => (pick && spot && same(spot.picked, pick.per_A) ? spot : undefined);

/**
 * A click picks the spot under the pointer, and Enter the one in the middle of the view.
 * @param {import("./panel.js").Panel} fft
 */
function addPicking({ store, stage, note }) {
    /** @param {Pair} place */
    function pick(place) {
        if (!stage.geometry) return;
        const { step } = stage.geometry;
        const within = Math.max(...pair((axis) => step[axis] * Math.max(1, REACH_PX / stage.scale()[axis])));
        store.set("pick", { per_A: pair((axis) => place[axis] * step[axis]), within });
    }

    let pressed = [0, 0];
    stage.element.addEventListener("pointerdown", ({ clientX, clientY }) => {
        pressed = [clientX, clientY];
    });
    stage.element.addEventListener("click", (event) => {
        const still = Math.hypot(event.clientX - pressed[0], event.clientY - pressed[1]) < STRAY_PX;
        if (still && stage.geometry && event.target !== stage.unzoom) pick(stage.placeOf(event));
    });
    stage.layers.push({
        draw() {
            const [spot, { geometry }] = [spotOf(store), stage];
            if (!spot || !geometry) return [];
            const [cy, cx] = stage.toScreen(pair((axis) => spot.per_A[axis] / geometry.step[axis]));
            return ["halo", "picked"].map((name) => svg("circle", { class: name, cx, cy, r: REACH_PX }));
        },
        key({ key }) {
            if (key !== "Enter" || !stage.geometry) return false;
            const { low, span } = stage.geometry.field;
            pick(pair((axis) => low[axis] + stage.middle[axis] * span[axis]));
            return true;
        },
    });
    store.watch(["pick", "spot", "scan"], () => {
        setText(note, store.state.pick ? "" : "click a spot to check the fit");
        stage.drawLayers();
    });
}

/**
 * Amplitudes share the measured one's scale. A phase is left out where its amplitude is zero.
 * @param {Spot} spot
 * @param {Painter[][]} painters
 */
function paintMaps(spot, painters) {
    const look = { log: false, map: "Grey", low: 0, high: 99.5 };
    COLUMNS.forEach((_, column) => {
        const amplitude = pixelsOf(spot, 2 * Math.min(column, 1));
        const phase = pixelsOf(spot, 2 * column + 1).map((value, i) => (amplitude[i] > 0 ? value : NaN));
        painters[0][column].paint(spot, look, limitsOf(spot, look), pixelsOf(spot, 2 * column));
        painters[1][column].paint(spot, { ...look, map: "Cyclic" }, [-Math.PI, Math.PI], phase);
    });
}

/**
 * @param {import("./panel.js").Panel} fft
 * @returns {HTMLElement}
 */
export function spotPanel(fft) {
    const { store } = fft;
    const painters = ROWS.map((row) => COLUMNS.map((column) =>
        new Painter(html("canvas", { role: "img", "aria-label": `${column} ${row.toLowerCase()}` }))));
    const note = html("span", { class: "note" });
    const maps = html("div", { class: "maps" }, html("span"), ...COLUMNS.map((column) => html("span", {}, column)),
        ...ROWS.flatMap((row, i) => [html("span", { class: "side" }, row), ...painters[i].map((one) => one.canvas)]));
    const element = html("section", { class: "panel spot", "aria-label": "Spot panel", hidden: true },
        html("header", {}, html("h2", {}, "G"), note, iconButton("close", "Close", () => store.set("pick", null))),
        maps);
    addPicking(fft);
    store.watch(["pick", "spot"], () => {
        const spot = spotOf(store);
        element.hidden = !store.state.pick;
        maps.classList.toggle("stale", !spot);
        setText(note, "Reading the spot");
        if (!spot) return;
        paintMaps(spot, painters);
        const binned = spot.bin > 1 ? `, binned ${spot.bin}×` : "";
        const spacing = format(1 / Math.hypot(...spot.per_A), 3);
        setText(note, `at ${spacing} Å${binned}; the model explains ${Math.round(100 * spot.explained)}%`);
    });
    return element;
}
