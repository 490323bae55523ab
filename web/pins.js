/** Pinned settings. Pointing at one shows its pictures at once, to compare by blinking; a click goes back to it. */
import { button, iconButton, press } from "./controls.js";
import { format, html, same } from "./dom.js";
import { formatScore } from "./fit.js";
import { valueOf } from "./optics.js";

/** @typedef {import("./types.js").State} State */
/** @typedef {Partial<Pick<State, "phase" | "fft" | "probe" | "plate">>} Pictures */

const NAMES = [..."ABCDEFGH"].map((letter) => `Pin ${letter}`);

export class Pins {
    /**
     * @param {import("./store.js").Store} store
     * @param {() => void} redraw Called when `peeked` has changed.
     */
    constructor(store, redraw) {
        this.store = store;
        this.redraw = redraw;
        /** @type {Map<string, Pictures>} */
        this.pictures = new Map();
        /** @type {{name: string, pictures: Pictures} | undefined} */
        this.peeked = undefined;
        /** @type {HTMLElement[]} */
        this.choices = [];
        this.button = button("Pin", () => this.add(), { class: "quiet", title: "Keep these settings to compare with" });
        this.element = html("ul", { class: "list", "aria-label": "Pins" });
        store.watch(["pins"], () => this.list());
        store.watch(["pins", "focus", "scores", "phase"], () => this.follow());
    }

    /** @returns {State["pins"]} */
    all() {
        return this.store.state.pins || [];
    }

    add() {
        const name = NAMES.find((free) => this.all().every((pin) => pin.name !== free));
        const { scores } = this.store.state;
        if (!name) this.store.complain(`There are ${NAMES.length} pins already. Remove one first.`);
        else if (scores) this.store.set("pins", [...this.all(), { name, scores }]);
    }

    /** Keeps the pictures and the late loss of a pin that is being shown. */
    follow() {
        const { focus, scores, phase, fft, probe, plate } = this.store.state;
        const current = this.all().find((pin) => same(pin.scores.of, focus));
        this.choices.forEach((choice, i) => press(choice, this.all()[i] === current));
        this.button.disabled = Boolean(current) || !scores || !same(scores.of, focus);
        if (!current) return;
        if (phase && !phase.preview && same(phase.of, focus)) {
            this.pictures.set(current.name, { phase, fft, probe, plate });
        }
        if (scores && scores.loss !== null && current.scores.loss === null && same(scores.of, focus)) {
            this.store.set("pins", this.all().map((pin) => (pin === current ? { ...pin, scores } : pin)));
        }
    }

    /** @param {string} name Empty for none. */
    peek(name) {
        const pictures = this.pictures.get(name);
        this.peeked = pictures && { name, pictures };
        this.redraw();
    }

    list() {
        this.peek("");
        this.choices = this.all().map(({ name, scores }) => html("button", {
            type: "button",
            class: "quiet entry",
            title: "Point to compare, click to use",
            pointerenter: () => this.peek(name),
            focus: () => this.peek(name),
            pointerleave: () => this.peek(""),
            blur: () => this.peek(""),
            click: () => {
                this.peek("");
                this.store.setFocus(scores.of);
            },
        }, html("b", {}, name), ` C10 ${format(valueOf(scores.of.calibration, { key: "C10_nm" }))} nm`,
        html("small", {}, `agreement ${formatScore(scores.agreement)}, loss ${formatScore(scores.loss)}`)));
        this.element.replaceChildren(...this.all().map((pin, i) => html("li", {}, this.choices[i],
            iconButton("close", `Remove ${pin.name}`, () => {
                this.pictures.delete(pin.name);
                this.store.set("pins", this.all().filter((other) => other !== pin));
            }))));
    }
}
