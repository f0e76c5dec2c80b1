// anywidget's entry point: frames arrive as a trait, and requests leave as custom messages.
import { mount } from "./mount.js";

const inflate = (bytes) => new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();

export default {
  async render({ model, el }) {
    const twin = `[data-gn-twin="${model.get("_twin")}"]`;
    const style = el.appendChild(document.createElement("style"));
    const screen = mount(el, (request) => model.send(request));
    let painted = inflate(model.get("_styles")).then((css) => {
      style.textContent = `${css}${twin},.jp-OutputArea-child:has(>*>${twin}){display:none!important}`;
    });
    function paint() {
      const frame = model.get("_frame");
      painted = painted.then(async () => screen.paint({ ...frame, html: await inflate(frame.html) })).catch(reportError);
    }
    const catchUp = () => model.get("_stale") && screen.refresh();
    model.on("change:_frame", paint);
    model.on("change:_stale", catchUp);
    paint();
    await painted;
    catchUp();
    return screen.unmount;
  },
};
