/** The HTTP API of `sideband watch`. */

/**
 * @typedef {object} Result The text of calibration.json.
 * @property {number} voltage_kV
 * @property {number} semiangle_mrad
 * @property {[number, number]} scan_step_A
 * @property {number} rotation_deg
 * @property {boolean} flip
 * @property {Record<string, number>} aberrations
 * @property {{agreement: number, trusted: boolean, sigma: Record<string, number>}} fit
 * @property {{code: string, message: string}[]} warnings
 *
 * @typedef {object} Scan
 * @property {number} id
 * @property {number} revision
 * @property {string} name
 * @property {string} path
 * @property {string} state
 * @property {string} reason
 * @property {number} written_s
 * @property {number} arrived_s
 * @property {number | null} took_s
 * @property {Result | null} calibration
 *
 * @typedef {Scan & {calibration: Result}} Done
 *
 * @typedef {object} State
 * @property {number} revision
 * @property {string} folder
 * @property {string} problem
 * @property {string} stage
 * @property {number} fraction
 * @property {Record<string, string>} options
 * @property {Scan[]} scans
 */

const ROOT = `/${new URLSearchParams(location.search).get("token")}/api`;

/** @type {(scan: Scan, file: string) => string} */
export const address = (scan, file) => `${ROOT}/scans/${scan.id}/${file}?revision=${scan.revision}`;

/** @type {(seconds: number) => string} */
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString([], { hour12: false });

/**
 * A refusal is thrown, with the server's words.
 * @param {string} path
 * @param {object} [body] Makes it a POST.
 * @returns {Promise<unknown>}
 */
export async function ask(path, body) {
    const reply = await fetch(`${ROOT}/${path}`, body && { method: "POST", body: JSON.stringify(body) });
    if (!reply.ok) throw new Error(await reply.text());
    return reply.headers.get("Content-Type") === "application/json" ? reply.json() : reply.text();
}
