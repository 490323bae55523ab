/** The page's copy of the viewer's state, kept in step over any transport. */

/** @typedef {import("./types.js").State} State */
/** @typedef {import("./types.js").Settings} Settings */

/** Past this many unanswered messages, changes wait here, where a newer one replaces an older. */
const MOST_UNHEARD = 8;

/**
 * @param {ArrayBuffer} data
 * @returns {{name: string, value: any}[]}
 */
function splitFrames(data) {
    const frames = [];
    for (let at = 0; at < data.byteLength;) {
        const [headerBytes, payloadBytes] = new Uint32Array(data, at, 2);
        const frame = JSON.parse(new TextDecoder().decode(new Uint8Array(data, at + 8, headerBytes)));
        at += 8 + 4 * Math.ceil(headerBytes / 4);
        if (frame.name === "file") frame.value.payload = new Uint8Array(data, at, payloadBytes);
        else if (payloadBytes) frame.value.payload = new Float32Array(data, at, payloadBytes / 4);
        at += 4 * Math.ceil(payloadBytes / 4);
        frames.push(frame);
    }
    return frames;
}

export class Store {
    /** @param {import("./types.js").Transport} transport */
    constructor(transport) {
        this.transport = transport;
        /** @type {Partial<State>} */
        this.state = {};
        /** @type {{names: string[], call: () => void}[]} */
        this.watchers = [];
        /** @type {Map<keyof Settings, number>} The message that carried each unheard change, or Infinity. */
        this.unheard = new Map();
        /** @type {Set<string>} */
        this.fresh = new Set();
        /** @type {ArrayBuffer[]} Messages held for the next display frame; at most one has pictures. */
        this.next = [];
        this.online = false;
        /** Whether a slider is held. */
        this.moving = false;
        this.sent = 0;
        this.heard = 0;
        this.undrawn = 0;
    }

    connect() {
        this.transport.connect({
            opened: () => {
                this.online = true;
                this.sent = this.heard = this.undrawn = 0;
                this.next = [];
                for (const name of this.unheard.keys()) this.unheard.set(name, Infinity);
                this.tell("offline", null);
                this.flush();
            },
            message: (data) => this.receive(data),
            closed: (reason) => {
                this.online = false;
                this.tell("offline", reason);
            },
        });
    }

    /**
     * Calls back whenever one of these changes.
     * @param {(keyof State)[]} names
     * @param {() => void} call
     */
    watch(names, call) {
        this.watchers.push({ names, call });
    }

    /**
     * Changes something on this page alone.
     * @template {keyof State} K
     * @param {K} name
     * @param {State[K]} value
     */
    tell(name, value) {
        this.state[name] = value;
        this.announce(new Set([name]));
    }

    /**
     * @template {keyof Settings} K
     * @param {K} name
     * @param {State[K]} value
     */
    set(name, value) {
        this.unheard.set(name, Infinity);
        Promise.resolve().then(() => this.flush());
        this.tell(name, value);
    }

    /**
     * @param {import("./types.js").Focus} focus
     * @param {boolean} moving A slider is still held, so a preview will do.
     */
    setFocus(focus, moving = false) {
        this.moving = moving;
        this.set("focus", focus);
    }

    /**
     * @param {string} action
     * @param {object} details
     * @param {Uint8Array} [attached]
     */
    act(action, details = {}, attached) {
        this.tell("notice", null);
        if (this.online) this.send({ do: action, ...details, ...this.takeChanges() }, attached);
        else this.complain("There is no connection to sideband just now. Try again when it is back.");
    }

    /** @param {string} message */
    complain(message) {
        this.tell("notice", { error: true, message });
    }

    /** @param {Set<string>} names */
    announce(names) {
        for (const watcher of this.watchers) if (watcher.names.some((name) => names.has(name))) watcher.call();
    }

    /** @returns {{number: number, set: object, moving: boolean}} */
    takeChanges() {
        const names = [...this.unheard.keys()].filter((name) => this.unheard.get(name) === Infinity);
        this.sent++;
        for (const name of names) this.unheard.set(name, this.sent);
        const set = Object.fromEntries(names.map((name) => [name, this.state[name]]));
        return { number: this.sent, set, moving: this.moving };
    }

    flush() {
        const waiting = [...this.unheard.values()].includes(Infinity);
        if (waiting && this.online && this.sent - this.heard < MOST_UNHEARD) this.send(this.takeChanges());
    }

    /**
     * @param {object} message
     * @param {Uint8Array} attached
     */
    send(message, attached = new Uint8Array()) {
        const line = new TextEncoder().encode(`${JSON.stringify(message)}\n`);
        const bytes = new Uint8Array(line.length + attached.length);
        bytes.set(line);
        bytes.set(attached, line.length);
        this.transport.send(bytes);
    }

    /** @param {ArrayBuffer} data */
    receive(data) {
        const frames = splitFrames(data);
        // Previews often arrive in twos. The second waits one display frame, which keeps the motion even.
        const second = this.fresh.has("phase") && frames.some(({ name, value }) => name === "phase" && value.preview);
        if (second || this.next.length) {
            this.next.push(data);
            return;
        }
        for (const { name, value } of frames) {
            if (name === "heard") {
                this.heard = value;
                for (const [setting, number] of this.unheard) if (number <= value) this.unheard.delete(setting);
            } else if (name === "file") {
                this.tell(name, value);
            } else if (!this.unheard.has(/** @type {keyof Settings} */ (name))) {
                Object.assign(this.state, { [name]: value });
                this.fresh.add(name);
            }
        }
        this.flush();
        if (frames.length > 1 && this.undrawn++ === 0) requestAnimationFrame(() => this.draw());
    }

    /** The viewer sends no more until it hears that this was drawn, so a hidden or slow page gets only the newest. */
    draw() {
        if (this.online && this.undrawn) this.send({ drawn: this.undrawn });
        const names = this.fresh;
        this.undrawn = 0;
        this.fresh = new Set();
        this.announce(names);
        for (const data of this.next.splice(0)) this.receive(data);
    }
}
