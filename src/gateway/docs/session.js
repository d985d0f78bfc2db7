// A plugin of Swagger UI that shows who is signed in, forgets a token that has ended, and ends the
// session at Logout. The page holds one token at a time, so that it is plain whose rights a call has.

const SCHEMES = ["sign_in", "token"];

const identity = /** @type {HTMLElement} */ (document.getElementById("identity"));
const logoutButton = /** @type {HTMLElement} */ (document.getElementById("logout"));

/**
 * @param {string} text
 * @param {{isWarning?: boolean, hasToken?: boolean}} state
 */
function show(text, { isWarning = false, hasToken = false } = {}) {
  identity.textContent = text;
  identity.classList.toggle("warning", isWarning);
  logoutButton.hidden = !hasToken;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {string} token
 * @returns {Promise<Response | undefined>} Nothing if the server was not reached.
 */
function call(method, path, token) {
  return fetch(path, { method, headers: { authorization: `Bearer ${token}` } }).catch(() => undefined);
}

/** @param {any} system */
export function sessionPlugin(system) {
  /** @returns {string | undefined} */
  function heldToken() {
    const held = system.getSystem().authSelectors.authorized();
    return held.getIn(["token", "value"]) ?? held.getIn(["sign_in", "token", "access_token"]);
  }

  /** Drops tokens, and leaves their sessions alone. @param {string[]} schemes */
  function forget(schemes) {
    const { authActions, authSelectors } = system.getSystem();
    authActions.logout(schemes.filter((scheme) => authSelectors.authorized().has(scheme)));
    authActions.persistAuthorizationIfNeeded();
  }

  async function checkToken() {
    const token = heldToken();
    if (!token) return;
    const response = await call("GET", "v1/me", token);
    const me = response?.ok ? await response.json() : undefined;
    const profile = me?.kind === "user" ? await call("GET", "v1/me/profile", token) : undefined;
    const name = profile?.ok ? (await profile.json()).username : me?.id;
    if (token !== heldToken()) return;
    if (me) {
      show(`Signed in as ${name} of ${me.client}`, { hasToken: true });
    } else if (response?.status === 401) {
      forget(SCHEMES);
      show("Your session has ended. Press Authorize to sign in again.", { isWarning: true });
    } else {
      show("The server did not say who is signed in.", { isWarning: true, hasToken: true });
    }
  }

  async function logOut() {
    const token = heldToken();
    forget(SCHEMES);
    if (!token) return;
    const response = await call("DELETE", "v1/me/session", token);
    if (heldToken()) return;
    // A dead token gets 401, and an API key, which has no session, 409.
    if (response && [204, 401, 409].includes(response.status)) show("Not signed in");
    else show("The token is forgotten, but the server did not end its session.", { isWarning: true });
  }

  /** @param {string} other The scheme whose token the action replaces. */
  const replacing = (other) => (/** @type {Function} */ original) => (/** @type {unknown} */ payload) => {
    original(payload);
    forget([other]);
    checkToken();
  };

  /** The dialog keeps its last code, and would send that in place of the new one. @param {Function} original */
  const authPopup = (original) => (/** @type {string} */ url, /** @type {any} */ request) => {
    delete request.auth.code;
    return original(url, request);
  };

  show("Not signed in");
  logoutButton.addEventListener("click", logOut);
  document.addEventListener("visibilitychange", () => document.hidden || checkToken());
  const wrapActions = {
    authPopup,
    authorize: replacing("sign_in"),
    authorizeOauth2: replacing("token"),
    logoutWithPersistOption: () => () => void logOut(),
  };
  return { rootInjects: { checkToken }, statePlugins: { auth: { wrapActions } } };
}
