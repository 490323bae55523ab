/** The voltage, semiangle and scan step, which no fit can find. */
import { numberField } from "./controls.js";
import { html } from "./dom.js";

/** @typedef {import("./store.js").Store} Store */
/** @typedef {import("./types.js").Calibration} Calibration */

/** @type {(store: Store) => boolean} */
export const canFocus = ({ state: { focus } }) =>
    Boolean(focus && focus.calibration.voltage_kV && focus.calibration.semiangle_mrad && focus.calibration.scan_step_A);

/** @type {{name: string, unit: string, get: (c: Calibration) => number | undefined,
 *      put: (value: number, c: Calibration) => Calibration}[]} */
const FIELDS = [
    { name: "Voltage", unit: "kV", get: (c) => c.voltage_kV, put: (value) => ({ voltage_kV: value }) },
    {
        name: "Semiangle",
        unit: "mrad",
        get: (c) => c.semiangle_mrad,
        // The detector step follows from the semiangle, so it is measured again.
        put: (value) => ({ semiangle_mrad: value, detector_step_mrad: undefined }),
    },
    {
        name: "Scan step",
        unit: "Å",
        get: (c) => c.scan_step_A && c.scan_step_A[0],
        put: (value, { scan_step_A: old }) => ({ scan_step_A: [value, old && old[0] !== old[1] ? old[1] : value] }),
    },
    {
        name: "Step between columns",
        unit: "Å",
        get: (c) => c.scan_step_A && c.scan_step_A[1],
        put: (value, { scan_step_A: old }) => ({ scan_step_A: [old ? old[0] : value, value] }),
    },
];

/**
 * @param {Store} store
 * @returns {HTMLElement}
 */
export function microscopeForm(store) {
    return html("div", { class: "microscope" }, ...FIELDS.map(({ name, unit, get, put }) => {
        const field = numberField(store, `${name} in ${unit}`, (value) => {
            const { focus } = store.state;
            if (!focus) return;
            store.setFocus({ ...focus, calibration: { ...focus.calibration, ...put(value, focus.calibration) } });
        });
        store.watch(["focus"], () => field.show(store.state.focus && get(store.state.focus.calibration)));
        return html("label", { class: "row" },
            html("span", {}, name), field.element, html("span", { class: "unit" }, unit));
    }));
}
