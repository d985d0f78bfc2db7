// Has the browser make a passkey. The server's side of that is JSON, with bytes as base64url.

import { t } from "../messages";
import { base64url } from "../sign-in";
import type { Values } from "../types";

const bytes = (text: string): Uint8Array =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (it) => it.charCodeAt(0));

const withId = (named: Values): Values => ({ ...named, id: bytes(named.id) });

export async function createCredential(options: Values): Promise<Values> {
  const { challenge, user, excludeCredentials } = options;
  const publicKey = {
    ...options,
    challenge: bytes(challenge),
    user: withId(user),
    excludeCredentials: excludeCredentials?.map(withId),
  };
  const made = await navigator.credentials
    ?.create({ publicKey: publicKey as Values as PublicKeyCredentialCreationOptions })
    .catch(() => null);
  if (!made) throw new Error(t("passkey.cancelled"));
  const { id, type, response } = made as PublicKeyCredential;
  const parts = ["clientDataJSON", "attestationObject"].map((name) => [
    name,
    base64url(new Uint8Array(Reflect.get(response, name))),
  ]);
  return { id, rawId: id, type, response: Object.fromEntries(parts) };
}
