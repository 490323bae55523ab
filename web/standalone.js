/** The page that `sideband view` serves. */
import { socketTransport } from "./socket.js";
import { mount } from "./viewer.js";

document.body.style.cssText = "margin: 0; height: 100vh";
const { store } = mount(document.body, socketTransport(`ws://${location.host}/socket${location.search}`));
store.watch(["scan"], () => {
    document.title = store.state.scan ? `${store.state.scan.title} – sideband` : "sideband";
});
