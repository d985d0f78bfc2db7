// Has the browser answer the ceremony of the form `passkey`, and sends the form with that answer.

const form = /** @type {HTMLFormElement} */ (document.getElementById("passkey"));
let pending = new AbortController();

/** @param {string} text */
function toBytes(text) {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (it) => it.charCodeAt(0));
}

/** @param {ArrayBuffer} bytes */
function toText(bytes) {
  return btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {CredentialMediationRequirement} mediation */
async function answer(mediation) {
  // A browser takes one request at a time, and that of autofill never ends by itself.
  pending.abort();
  const { signal } = (pending = new AbortController());
  const publicKey = JSON.parse(form.dataset.options ?? "", (name, value) => (name === "challenge" ? toBytes(value) : value));
  for (const named of [publicKey.user ?? [], publicKey.allowCredentials ?? [], publicKey.excludeCredentials ?? []].flat()) {
    named.id = toBytes(named.id);
  }
  const asked = publicKey.user
    ? navigator.credentials.create({ publicKey, signal })
    : navigator.credentials.get({ publicKey, signal, mediation });
  const { id, type, response } = /** @type {PublicKeyCredential} */ (await asked);
  const parts = ["clientDataJSON", "attestationObject", "authenticatorData", "signature", "userHandle"]
    .filter((name) => Reflect.get(response, name))
    .map((name) => [name, toText(Reflect.get(response, name))]);
  form.credential.value = JSON.stringify({ id, rawId: id, type, response: Object.fromEntries(parts) });
  form.submit();
}

if (window.PublicKeyCredential) {
  form.hidden = false;
  document.getElementById("passkey-unsupported")?.remove();
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    answer("optional").catch((error) => {
      if (error.name !== "AbortError") document.getElementById("passkey-cancelled")?.removeAttribute("hidden");
    });
  });
  if (document.querySelector("[autocomplete~=webauthn]")) {
    // Nobody has asked for this one, so its failure is nothing to show.
    PublicKeyCredential.isConditionalMediationAvailable?.()
      .then((isAvailable) => (isAvailable ? answer("conditional") : undefined))
      .catch(() => {});
  }
}
