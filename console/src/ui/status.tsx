// What is shown while something loads, and when it fails.

import type { ComponentChildren, VNode } from "preact";

import { hasCode } from "../api";
import type { Loading } from "../load";
import { describe, t } from "../messages";
import { leaveToSignIn } from "../sign-in";

export function Problem({ error, retry }: { error: unknown; retry?: () => void }): VNode {
  // It does not leave by itself, so that what has been typed can still be copied.
  if (hasCode(error, "unauthenticated", "fresh_proof_required")) {
    const hasEnded = hasCode(error, "unauthenticated");
    return (
      <p class="problem" role="alert">
        {t(hasEnded ? "ui.session_ended" : "ui.needs_proof")}{" "}
        <button type="button" class="link" onClick={() => leaveToSignIn(hasEnded ? undefined : "login")}>
          {t("sign_in_again")}
        </button>
      </p>
    );
  }
  return (
    <p class="problem" role="alert">
      {describe(error)}{" "}
      {retry && (
        <button type="button" class="link" onClick={retry}>
          {t("ui.try_again")}
        </button>
      )}
    </p>
  );
}

export function Loaded<T>({ from, children }: { from: Loading<T>; children: (data: T) => ComponentChildren }): VNode {
  const isGone = hasCode(from.error, "not_found", "forbidden");
  return (
    <>
      {from.error !== undefined && <Problem error={from.error} retry={isGone ? undefined : from.reload} />}
      {from.data !== undefined && !isGone && children(from.data)}
      {from.data === undefined && from.error === undefined && (
        <p class="loading" role="status">
          {t("ui.loading")}
        </p>
      )}
    </>
  );
}
