/** Loads the modules from their text, for a notebook, where no server holds them. It imports nothing itself. */

/**
 * @param {Record<string, string>} sources Each module's text, by its file name.
 * @param {string} entry
 * @returns {Promise<any>} The entry's exports.
 */
export async function loadModules(sources, entry) {
    /** @type {Map<string, string>} */
    const urls = new Map();

    /** @type {(name: string) => string} */
    const link = (name) => {
        const url = urls.get(name) || URL.createObjectURL(new Blob(
            [sources[name].replace(/ from "\.\/([\w-]+\.js)";/g, (_, used) => ` from "${link(used)}";`)],
            { type: "text/javascript" }));
        urls.set(name, url);
        return url;
    };

    try {
        return await import(link(entry));
    } finally {
        urls.forEach((url) => URL.revokeObjectURL(url));
    }
}
