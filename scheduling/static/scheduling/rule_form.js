// Shows only the fields that the chosen condition reads, each with its default.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const condition = document.querySelector("select[data-defaults]");
  if (!condition) return;
  const defaults = JSON.parse(condition.dataset.defaults);

  function show() {
    for (const field of condition.closest("fieldset").querySelectorAll("input, textarea")) {
      const fallback = defaults[condition.value][field.name];
      // Disabled, so that what was typed for another condition is not sent.
      field.closest(".form-row").hidden = field.disabled = fallback === undefined;
      field.placeholder = fallback ?? "";
    }
  }

  condition.addEventListener("change", show);
  show();
});
