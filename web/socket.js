/** A transport over a WebSocket, which comes back by itself after a drop. */

const CLOSE_REPLACED = 4000;
const CLOSE_REFUSED = 4001;

/**
 * @param {string} url
 * @returns {import("./types.js").Transport}
 */
export function socketTransport(url) {
    /** @type {WebSocket} */
    let socket;
    let retry = 0;

    /** @param {import("./types.js").Listener} listener */
    function connect(listener) {
        socket = new WebSocket(url);
        socket.binaryType = "arraybuffer";
        socket.onopen = () => listener.opened();
        socket.onmessage = (event) => listener.message(event.data);
        socket.onclose = (event) => {
            if (event.code === CLOSE_REPLACED) location.reload();
            listener.closed(event.code === CLOSE_REFUSED
                ? "No scan is open, or too many tabs show it. Close one, and this page will connect."
                : "The connection to sideband is lost. This page keeps your settings, and keeps trying. " +
                  "If sideband was started again, open its new address.");
            retry = setTimeout(() => connect(listener), 1000);
        };
    }

    return {
        connect,
        send: (message) => socket.send(message),
        close() {
            clearTimeout(retry);
            socket.onclose = null;
            socket.close();
        },
    };
}
