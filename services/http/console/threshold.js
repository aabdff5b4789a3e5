// The slider. Until it is moved, and after Reset, streams name no threshold and get the service's.
import { byId } from "./dom.js";

const slider = byId("threshold");
let chosen, standard;

export const chosenThreshold = () => chosen;

function show() {
  const value = chosen ?? standard;
  if (chosen === undefined) slider.value = standard ?? slider.defaultValue;
  byId("threshold-value").value = value?.toFixed(2) ?? "default";
  byId("threshold-reset").disabled = chosen === undefined;
}

/** From a verdict of a stream that named none. */
export function learnThreshold(value) {
  standard = value;
  if (!slider.matches(":active")) show();
}

export function startThreshold(caller, onChange) {
  const choose = (value) => {
    chosen = value;
    show();
    onChange(chosen ?? standard);
  };
  slider.disabled = !caller.may_override.includes("threshold");
  slider.addEventListener("input", () => choose(slider.valueAsNumber));
  byId("threshold-reset").addEventListener("click", () => {
    choose(undefined);
    slider.focus();
  });
  learnThreshold(caller.threshold);
}
