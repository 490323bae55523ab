/** Defocus, astigmatism and tilt of the newest fit, large enough to read from the microscope's controls. */
import { html, setText } from "./dom.js";

/** @typedef {import("./dashboard-api.js").Scan} Scan */
/** @typedef {import("./dashboard-api.js").Result} Result */
/** @typedef {{value: string, error: string, detail: string}} Reading */

/**
 * Values and their error bar, to the bar's first digit or a tenth, and no finer than a hundredth.
 * @param {number[]} values
 * @param {number} sigma
 * @param {string} unit
 * @returns {{value: string, error: string}}
 */
function measured(values, sigma, unit) {
    const decimals = sigma < 0.095 ? 2 : sigma >= 9.5 ? 0 : 1;
    /** @type {(number: number) => string} */
    const shown = (number) => number.toFixed(decimals).replace("-", "−");
    const error = sigma > 0 ? `± ${shown(Math.max(sigma, 0.01))} ${unit}` : `${unit}, not fitted`;
    return { value: values.map(shown).join(", "), error };
}

/** @type {[string, (result: Result) => Reading][]} */
const KNOBS = [
    ["Defocus (−C10)", ({ aberrations: { C10_nm: c10 = 0 }, fit }) => ({
        ...measured([-c10], fit.sigma.C10_nm, "nm"),
        detail: Math.abs(c10) < 2 * fit.sigma.C10_nm ? "in focus" : c10 < 0 ? "underfocus" : "overfocus",
    })],
    ["Astigmatism", ({ aberrations: { C12_nm: c12 = 0, phi12_deg: angle = 0 }, fit: { sigma } }) => ({
        ...measured([c12], sigma.C12_nm, "nm"),
        detail: `at ${Math.round(angle)}°${sigma.phi12_deg ? ` ± ${Math.ceil(sigma.phi12_deg)}°` : ""}`,
    })],
    ["Specimen tilt", ({ tilt_mrad: tilt, fit: { sigma } }) => (sigma.tilt_mrad
        ? { ...measured(tilt, Math.max(...sigma.tilt_mrad), "mrad"), detail: "down, across" }
        : { value: "–", error: "", detail: "not fitted: it shows only in a thick specimen" })],
];

/** @returns {{element: HTMLElement, show: (scans: Scan[]) => void}} */
export function knobReadouts() {
    const tiles = KNOBS.map(([name]) => {
        const [value, error, detail] = [html("b", {}, "–"), html("span"), html("span", { class: "note" })];
        const element = html("section", { class: "panel knob-reading", "aria-label": name },
            html("header", {}, html("h2", {}, name), detail), html("p", {}, value, " ", error));
        return { element, value, error, detail };
    });
    const element = html("div", { class: "knobs" }, ...tiles.map((tile) => tile.element));
    return {
        element,
        show(scans) {
            const newest = scans.find((scan) => scan.state === "done" || scan.state === "failed");
            if (!newest) return;
            const result = newest.calibration;
            const trusted = Boolean(result && result.fit.trusted);
            element.classList.toggle("untrusted", !trusted);
            tiles.forEach((tile, i) => {
                const reading = result ? KNOBS[i][1](result) : { value: "–", error: "", detail: "" };
                setText(tile.value, reading.value);
                setText(tile.error, reading.error);
                setText(tile.detail, trusted ? reading.detail : result ? "not trusted" : `${newest.name} failed`);
            });
        },
    };
}
