// A plugin of Swagger UI that finds operations by any of their words. Its own filter knows only tags.

/**
 * @param {any} entry An operation with its path and method.
 * @returns {string}
 */
function textOf(entry) {
  const operation = entry.get("operation");
  const texts = [entry.get("method"), entry.get("path"), operation.get("summary"), operation.get("operationId")];
  return texts.join(" ").toLowerCase();
}

/**
 * @param {any} tags Each with its operations.
 * @param {string} phrase
 */
function opsFilter(tags, phrase) {
  const words = phrase.toLowerCase().split(/[\s/-]+/);
  const matches = (/** @type {any} */ entry) => words.every((word) => textOf(entry).includes(word));
  return tags
    .map((/** @type {any} */ tag) => tag.set("operations", tag.get("operations").filter(matches)))
    .filter((/** @type {any} */ tag) => tag.get("operations").size > 0);
}

/** @param {any} system */
export function filterPlugin(system) {
  const element = system.React.createElement;
  const phrase = () => {
    const filter = system.getSystem().layoutSelectors.currentFilter();
    return typeof filter === "string" ? filter : "";
  };
  const FilterContainer = (/** @type {any} */ { layoutActions }) =>
    element(
      "div",
      { className: "filter wrapper" },
      element("input", {
        className: "operation-filter-input",
        type: "text",
        placeholder: "Filter operations, as in: create user",
        "aria-label": "Filter operations",
        value: phrase(),
        onChange: (/** @type {any} */ event) => layoutActions.updateFilter(event.target.value),
      }),
    );
  /** What is found shows at once. @param {Function} original */
  const isShown =
    (original) => (/** @type {unknown} */ _state, /** @type {string[]} */ key, /** @type {unknown} */ fallback) =>
      (key[0] === "operations-tag" && phrase() !== "") || original(key, fallback);
  return { fn: { opsFilter }, components: { FilterContainer }, statePlugins: { layout: { wrapSelectors: { isShown } } } };
}
