/** A slider for each lens term and for the geometry, and the choice of image. */
import { button, press, section, select, slider } from "./controls.js";
import { html, pair, roundDown, setText } from "./dom.js";

/** @typedef {import("./store.js").Store} Store */
/** @typedef {import("./types.js").Calibration} Calibration */
/**
 * @typedef {object} Dial
 * @property {string} key Its name in a calibration.
 * @property {number} [axis] For one of a pair.
 * @property {string} label
 * @property {string} unit
 * @property {number} [size] The unit, in the calibration's own.
 * @property {number} [period] For an angle.
 * @property {boolean} [positive]
 * @property {() => number} reach How far the slider goes to either side.
 */

/** @type {[number, number, string][]} */
const TERMS = [
    [1, 0, "Focus"], [1, 2, "Astigmatism"], [2, 1, "Coma"], [2, 3, "Threefold"], [3, 0, "Spherical"], [3, 2, "Star"],
    [3, 4, "Fourfold"], [4, 1, "Coma"], [4, 3, "Three-lobe"], [4, 5, "Fivefold"], [5, 0, "Spherical"], [5, 2, "Star"],
    [5, 4, "Rosette"], [5, 6, "Sixfold"],
];

/**
 * Reads a calibration, or a fit's error bars, in which lens terms are not set apart.
 * @param {Record<string, any>} values
 * @param {{key: string, axis?: number}} dial
 * @returns {number}
 */
export function valueOf(values, { key, axis }) {
    const value = key in values ? values[key] : (values.aberrations || {})[key];
    return (value && axis !== undefined ? value[axis] : value) || 0;
}

/**
 * @param {Calibration} calibration
 * @param {Dial} dial
 * @param {number} value
 * @returns {Calibration}
 */
function withValue(calibration, { key, axis }, value) {
    const term = /^(?:C|phi)(\d(\d))/.exec(key);
    if (term) {
        // A calibration gives a term's size and angle together.
        const both = term[2] === "0" ? {} : { [`C${term[1]}_nm`]: 0, [`phi${term[1]}_deg`]: 0 };
        return { ...calibration, aberrations: { ...both, ...calibration.aberrations, [key]: value } };
    }
    if (axis === undefined) return { ...calibration, [key]: value };
    return { ...calibration, [key]: pair((i) => (i === axis ? value : valueOf(calibration, { key, axis: i }))) };
}

/**
 * @param {Store} store
 * @param {Dial} dial
 * @returns {HTMLElement}
 */
function dialRow(store, dial) {
    const size = dial.size || 1;
    const row = slider(store, dial.label, dial.unit, (value, moving) => {
        const { focus } = store.state;
        if (focus) store.setFocus({ ...focus, calibration: withValue(focus.calibration, dial, value * size) }, moving);
    });
    let middle = 0;
    store.watch(["focus", "fit", "session"], () => {
        const { focus, fit } = store.state;
        if (!focus) return;
        const value = valueOf(focus.calibration, dial) / size;
        const fitted = fit && valueOf(fit.focus.calibration, dial) / size === value;
        row.show(value, fitted ? valueOf(fit.record.fit.sigma || {}, dial) / size : undefined);
        const reach = dial.reach();
        if (dial.period) {
            const turns = value === dial.period ? 0 : Math.floor(value / dial.period);
            row.place(value - turns * dial.period, 0, dial.period, 0.1);
            return;
        }
        // The slider moves along when its value has reached an end.
        if (!store.moving && Math.abs(value - middle) >= reach) middle = Math.round(value / reach) * reach;
        const low = dial.positive ? Math.max(0, middle - reach) : middle - reach;
        row.place(value, low, middle + reach, roundDown(reach / 400));
    });
    return row.element;
}

/**
 * A term's slider reaches a like phase at the aperture's rim, whatever its order.
 * @param {Store} store
 * @param {number} index
 * @returns {HTMLElement[]}
 */
function termRows(store, index) {
    const [n, m, name] = TERMS[index];
    const [unit, size] = n < 3 ? ["nm", 1] : n < 5 ? ["µm", 1e3] : ["mm", 1e6];
    const reach = () => {
        const { session } = store.state;
        return session ? roundDown((index === 0 ? 60 : 30) / session.rim_rad_per_nm[index] / size) : 1;
    };
    const label = index === 0 ? "C10 (−defocus)" : `C${n}${m} ${name.toLowerCase()}`;
    const rows = [dialRow(store, { key: `C${n}${m}_nm`, label, unit, size, positive: m > 0, reach })];
    const angle = { key: `phi${n}${m}_deg`, label: `φ${n}${m} angle`, unit: "°", period: 360 / m, reach };
    return m > 0 ? [...rows, dialRow(store, angle)] : rows;
}

/**
 * @param {Store} store
 * @returns {HTMLElement}
 */
function orientationRow(store) {
    const mirror = button("Mirror", () => {
        const { focus } = store.state;
        if (focus) store.setFocus({ ...focus, calibration: { ...focus.calibration, flip: !focus.calibration.flip } });
    }, { title: "Swap the detector's rows and columns" });
    store.watch(["focus"], () => press(mirror, Boolean(store.state.focus && store.state.focus.calibration.flip)));
    return html("div", { class: "buttons" }, mirror, button("Other branch", () => store.act("other-branch"),
        { title: "Turn by 180°, which fits as well and negates the phase" }));
}

/**
 * @param {Store} store
 * @returns {HTMLElement[]}
 */
export function opticsSections(store) {
    const lens = TERMS.map((_, index) => termRows(store, index));
    const tilts = ["Row tilt", "Column tilt"].map((label, axis) =>
        dialRow(store, { key: "tilt_mrad", axis, label, unit: "mrad", reach: () => 20 }));
    return [
        html("div", { class: "section" }, ...lens.slice(0, 2).flat(),
            dialRow(store, { key: "rotation_deg", label: "Rotation", unit: "°", period: 360, reach: () => 180 }),
            orientationRow(store)),
        section("Tilt and depth", ...tilts,
            dialRow(store, { key: "depth_nm", label: "Depth", unit: "nm", positive: true, reach: () => 50 })),
        section("Higher orders", ...lens.slice(2).flat()),
    ];
}

/**
 * @param {Store} store
 * @returns {HTMLElement}
 */
export function imageSection(store) {
    /** @type {(changes: Partial<import("./types.js").Focus>) => void} */
    const change = (changes) => store.state.focus && store.setFocus({ ...store.state.focus, ...changes });
    const method = select("Method", [], (value) => change({ method: value }));
    store.watch(["scan"], () => {
        const { scan, focus } = store.state;
        if (!scan) return;
        method.replaceChildren(...scan.methods.map(({ name, in_radians }) =>
            html("option", { value: name }, in_radians ? `${name} (radians)` : name)));
        if (focus) method.value = focus.method;
    });
    const upsample = select("Upsampling", [0, 1, 2, 3, 4, 5, 6, 7, 8].map((n) => [`${n}`, n ? `${n}×` : "auto"]),
        (value) => change({ upsample: Number(value) }));
    const previews = select("Previews", [["quick", "coarser if slow"], ["whole", "always in full"]],
        (value) => store.set("previews", value === "whole" ? value : "quick"));
    const plan = html("p", { class: "hint" });
    store.watch(["focus", "previews", "session"], () => {
        const { focus, session } = store.state;
        if (!focus || store.moving) return;
        method.value = focus.method;
        upsample.value = `${focus.upsample}`;
        previews.value = store.state.previews || "quick";
        setText(plan, session ? session.plan : "");
    });
    return section("Method and upsampling", ...[method, upsample, previews].map((element) =>
        html("label", { class: "row" }, html("span", {}, element.title), element)), plan);
}
