// Each view's URL is in the fragment, as in `#/acme/users?q=ada`.

import { useEffect, useState } from "preact/hooks";

import { withQuery } from "./api";
import { t } from "./messages";

const guards = new Set<() => boolean>();
const hasUnsaved = (): boolean => [...guards].some((guard) => guard());

/** Asks, if edits would be lost. */
export const mayLeave = (): boolean => !hasUnsaved() || confirm(t("ui.unsaved"));

// These come before any view's, which so never learns of a step that is taken back.
addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault());
addEventListener("hashchange", (event) => {
  if (!event.oldURL || mayLeave()) return;
  history.pushState(null, "", event.oldURL);
  event.stopImmediatePropagation();
});

/** Asks before the view is left while this holds. */
export function useLeaveGuard(isUnsaved: () => boolean): void {
  useEffect(() => (guards.add(isUnsaved), () => guards.delete(isUnsaved)), []);
}

export function useRoute(): { segments: string[]; query: URLSearchParams } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  const [segments = "", query] = hash.slice(1).split("?");
  // A segment of dots would climb out of its place in a request's path.
  return {
    segments: segments
      .split("/")
      .map(decoded)
      .filter((it) => !/^\.*$/.test(it)),
    query: new URLSearchParams(query),
  };
}

/** Unlike `decodeURIComponent`, it takes a stray `%`. */
const decoded = (segment: string): string => new URLSearchParams(`it=${segment}`).get("it") ?? "";

export function go(link: string): void {
  location.hash = link;
}

/** A search or a filter, which the URL keeps without a step in the history. */
export function useParameter(name: string): [string, (value?: string) => void] {
  function set(value?: string) {
    const [base = "", query] = location.hash.split("?");
    history.replaceState(
      null,
      "",
      withQuery(base || "#/", { ...Object.fromEntries(new URLSearchParams(query)), [name]: value }),
    );
    dispatchEvent(new HashChangeEvent("hashchange"));
  }
  return [useRoute().query.get(name) ?? "", set];
}
