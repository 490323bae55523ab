/** The microscope's settings for the scans to come. The server reads and checks them as it does the options. */
import { readNumber } from "./controls.js";
import { ask } from "./dashboard-api.js";
import { html, setText } from "./dom.js";

const FIELDS = [
    ["kv", "Voltage", "kV", "the file’s"],
    ["semiangle", "Semiangle", "mrad", "the file’s"],
    ["step", "Step, if unrecorded", "Å", "none"],
    ["step-factor", "Step factor", "", "1"],
    ["scan", "Rows x columns", "", "the file’s"],
    ["rotation", "Rotation", "deg", "fitted"],
];

/** @type {(text: string) => number | string | null} A decimal comma is taken as in the viewer. */
const valueOf = (text) => (Number.isFinite(readNumber(text)) ? readNumber(text) : text.trim() || null);

/** @returns {{element: HTMLElement, show: (options: Record<string, string>) => void}} */
export function settingsForm() {
    const inputs = FIELDS.map(([, label, unit, placeholder]) => html("input", {
        type: "text", class: "number", placeholder, autocomplete: "off",
        "aria-label": unit ? `${label} in ${unit}` : label,
    }));
    const outcome = html("p", { class: "hint", role: "status" });
    const shown = FIELDS.map(() => "");

    /** @param {Event} event */
    async function apply(event) {
        event.preventDefault();
        const changes = FIELDS.map(([key], i) => [key, valueOf(inputs[i].value)])
            .filter((_, i) => inputs[i].value !== shown[i]);
        try {
            await ask("settings", Object.fromEntries(changes));
            inputs.forEach((input, i) => (shown[i] = input.value));
            outcome.className = "hint";
            setText(outcome, "Set for the scans to come.");
        } catch (error) {
            outcome.className = "hint bad";
            setText(outcome, /** @type {Error} */ (error).message);
        }
    }

    return {
        element: html("form", { class: "settings", submit: apply, input: () => setText(outcome, "Not applied yet.") },
            html("h2", {}, "Microscope"),
            ...FIELDS.map(([, label, unit], i) => html("label", { class: "row" },
                html("span", {}, label), inputs[i], html("span", { class: "unit" }, unit))),
            html("div", { class: "buttons" }, html("button", { type: "submit" }, "Apply"), outcome)),
        show(options) {
            FIELDS.forEach(([key], i) => {
                const value = options[key] || "";
                if (inputs[i].value === shown[i] && value !== shown[i]) inputs[i].value = shown[i] = value;
            });
        },
    };
}
