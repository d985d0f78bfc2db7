// The code flow with PKCE, as the built-in app. The token stays in memory: after a reload the
// issuer's session gives a new one without asking.

// Not `crypto.subtle`, which a page on plain HTTP lacks.
import { sha256 } from "@noble/hashes/sha2.js";

import { ApiError, path, withQuery } from "./api";

const APP = "ebl-console";
const PENDING = "ebl-sign-in";
const here = location.origin + location.pathname;

export const isAccountPage = location.pathname.endsWith("/account");

export function base64url(bytes: Uint8Array): string {
  return btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}

const random = (): string => base64url(crypto.getRandomValues(new Uint8Array(32)));

function namedClient(): string | undefined {
  const query = new URLSearchParams(location.search);
  return query.get("client") ?? query.get("iss")?.split("/").at(-1);
}

/** Leaves for the sign-in pages, which lead back to this view. */
export function leaveToSignIn(prompt?: "login"): void {
  const [state, verifier, client] = [random(), random(), namedClient()];
  sessionStorage.setItem(PENDING, JSON.stringify({ state, verifier, view: location.hash }));
  const page = !client && isAccountPage ? "oidc/system/find" : path`oidc/${client ?? "system"}/authorize`;
  location.replace(
    withQuery(page, {
      client_id: APP,
      redirect_uri: here,
      response_type: "code",
      scope: "ebl",
      code_challenge: base64url(sha256(new TextEncoder().encode(verifier))),
      code_challenge_method: "S256",
      state,
      prompt,
    }),
  );
}

/** The token, if the browser has just come back from the sign-in. Otherwise it leaves for that. */
export async function signIn(): Promise<string | undefined> {
  const [answer, client] = [new URLSearchParams(location.search), namedClient()];
  const pending = JSON.parse(sessionStorage.getItem(PENDING) ?? "null");
  sessionStorage.removeItem(PENDING);
  if (!client || pending?.state !== answer.get("state")) return void leaveToSignIn();
  history.replaceState(
    null,
    "",
    withQuery(here, { client: client !== "system" || isAccountPage ? client : "" }) + pending.view,
  );
  const code = answer.get("code");
  if (!code) throw new ApiError("refused", answer.get("error_description") ?? "the sign-in was refused");
  const form = {
    grant_type: "authorization_code",
    client_id: APP,
    redirect_uri: here,
    code,
    code_verifier: pending.verifier,
  };
  const tokens = await (
    await fetch(path`oidc/${client}/token`, { method: "POST", body: new URLSearchParams(form) })
  ).json();
  if (!tokens.access_token) throw new ApiError("refused", tokens.error_description);
  return tokens.access_token;
}
