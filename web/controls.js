/** Buttons, choices, typed numbers and sliders. */
import { format, html, setText, svg } from "./dom.js";

const ICONS = {
    point: "M8 2v4M8 10v4M2 8h4M10 8h4",
    disk: "M8 2.5a5.5 5.5 0 1 0 .01 0z",
    annulus: "M8 2a6 6 0 1 0 .01 0zM8 5.5a2.5 2.5 0 1 0 .01 0z",
    rectangle: "M2.5 3.5h11v9h-11z",
    profile: "M1.5 12c3 0 2.5-8 4.5-8s1.5 7 3.5 7 1.5-4 5-4",
    download: "M8 2v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
    undo: "M5.5 3L2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7h-3",
    redo: "M10.5 3l3 3-3 3M13.5 6h-7a3.5 3.5 0 0 0 0 7h3",
    close: "M4 4l8 8M12 4l-8 8",
};

/** @type {(name: keyof ICONS) => SVGElement} */
export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }));

/** @type {(text: string, click: () => void, attributes?: import("./dom.js").Attributes) => HTMLButtonElement} */
export const button = (text, click, attributes = {}) => html("button", { type: "button", click, ...attributes }, text);

/** @type {(name: keyof ICONS, label: string, click: () => void) => HTMLButtonElement} */
export const iconButton = (name, label, click) =>
    html("button", { type: "button", class: "quiet square", title: label, "aria-label": label, click }, icon(name));

/** @type {(element: Element, pressed: boolean) => void} */
export const press = (element, pressed) => element.setAttribute("aria-pressed", `${pressed}`);

/** @type {(title: string, ...children: import("./dom.js").Child[]) => HTMLDetailsElement} */
export const section = (title, ...children) =>
    html("details", { class: "section" }, html("summary", {}, title), ...children);

/**
 * A row of buttons, of which one is pressed.
 * @template {string} T
 * @param {string} label
 * @param {[T, string][]} choices Each value and its name.
 * @param {(value: T) => void} choose
 * @returns {{element: HTMLElement, show: (value: T) => void}}
 */
export function segments(label, choices, choose) {
    const buttons = choices.map(([value, name]) => button(name, () => choose(value)));
    return {
        element: html("div", { class: "segments", role: "group", "aria-label": label }, ...buttons),
        show: (value) => buttons.forEach((element, i) => press(element, choices[i][0] === value)),
    };
}

/**
 * @param {string} label
 * @param {[string, string][]} choices Each value and its name.
 * @param {(value: string) => void} choose
 * @returns {HTMLSelectElement}
 */
export function select(label, choices, choose) {
    const element = html("select", { "aria-label": label, title: label },
        ...choices.map(([value, name]) => html("option", { value }, name)));
    element.addEventListener("change", () => choose(element.value));
    return element;
}

/**
 * A button that opens a short list of actions.
 * @param {import("./dom.js").Child} face
 * @param {string} label
 * @param {[string, () => void][]} actions
 * @returns {HTMLDetailsElement}
 */
export function menu(face, label, actions) {
    const summary = html("summary", { role: "button", "aria-label": label, title: label }, face);
    const element = html("details", { class: "menu" }, summary);
    const close = () => {
        element.open = false;
        summary.focus();
    };
    // Safari gives a clicked button no focus, which would close the menu before the click.
    element.append(html("div", { mousedown: (event) => event.preventDefault() },
        ...actions.map(([text, act]) => button(text, () => {
            close();
            act();
        }))));
    element.addEventListener("keydown", (event) => event.key === "Escape" && close());
    element.addEventListener("focusout", (event) => {
        if (!element.contains(/** @type {Node | null} */ (event.relatedTarget))) element.open = false;
    });
    return element;
}

/**
 * Reads a number as people type or paste it. NaN for anything else, and for 1,250, which has two readings.
 * @param {string} text
 * @returns {number}
 */
export function readNumber(text) {
    const plain = text.trim().replace(/^[−–]/, "-");
    if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(plain) || !/^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(plain)) return NaN;
    return Number(plain.replace(",", "."));
}

/**
 * @param {import("./store.js").Store} store
 * @param {string} label
 * @param {(value: number) => void} enter
 * @returns {{element: HTMLInputElement, show: (value: number | undefined) => void}}
 */
export function numberField(store, label, enter) {
    const element = html("input", { type: "text", class: "number", "aria-label": label, autocomplete: "off" });
    let shown = "";
    let typing = false;
    element.addEventListener("input", () => {
        typing = true;
    });
    element.addEventListener("blur", () => {
        typing = false;
        element.value = shown;
    });
    element.addEventListener("change", () => {
        const typed = element.value;
        typing = false;
        element.value = shown;
        if (Number.isFinite(readNumber(typed))) enter(readNumber(typed));
        else store.complain(`${label}: “${typed}” is not a plain number. Type it as 12.5 or 1250, without a unit.`);
    });
    return {
        element,
        show(value) {
            shown = value === undefined ? "" : format(value, 5);
            if (!typing && element.value !== shown) element.value = shown;
        },
    };
}

/**
 * A slider, with its value to type and its error bar.
 * @param {import("./store.js").Store} store
 * @param {string} label
 * @param {string} unit
 * @param {(value: number, moving: boolean) => void} change
 * @returns {{element: HTMLElement, show: (value: number, sigma: number | undefined) => void,
 *     place: (position: number, low: number, high: number, step: number) => void}}
 */
export function slider(store, label, unit, change) {
    const field = numberField(store, `${label} in ${unit}`, (value) => change(value, false));
    const error = html("span", { class: "sigma" });
    const range = html("input", { type: "range", "aria-label": label });
    let held = false;
    // A drag that ends where it began fires no "change".
    const release = () => {
        if (!held) return;
        held = false;
        change(range.valueAsNumber, false);
    };
    range.addEventListener("input", () => {
        held = true;
        change(range.valueAsNumber, true);
    });
    for (const name of ["change", "pointerup", "pointercancel", "blur"]) range.addEventListener(name, release);
    return {
        element: html("div", { class: "slider" }, html("span", {}, label), error, field.element,
            html("span", { class: "unit" }, unit), range),
        show(value, sigma) {
            field.show(value);
            setText(error, sigma ? `± ${format(sigma, 2)}` : "");
        },
        place(position, low, high, step) {
            if (!held && !store.moving) Object.assign(range, { min: low, max: high, step, value: position });
        },
    };
}
