// anywidget's entry point: frames arrive as a trait, and requests leave as custom messages.
import { mount } from "./mount.js";

export default {
  render({ model, el }) {
    const screen = mount(el, (request) => model.send(request));
    const twin = `[data-gn-twin="${model.get("_twin")}"]`;
    el.appendChild(document.createElement("style")).textContent = `${twin},.jp-OutputArea-child:has(>*>${twin}){display:none!important}`;
    const paint = () => screen.paint(model.get("_frame"));
    const catchUp = () => model.get("_stale") && screen.refresh();
    model.on("change:_frame", paint);
    model.on("change:_stale", catchUp);
    paint();
    catchUp();
  },
};
