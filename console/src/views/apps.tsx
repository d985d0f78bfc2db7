import type { VNode } from "preact";

import { Keys } from "../account/credentials";
import { path } from "../api";
import { WHOLE_CLIENT, useGet, usePlace } from "../place";
import { go } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { entries } from "../ui/composite";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { check, choice, lines, word } from "../ui/inputs";
import { List } from "../ui/list";
import { Copy, Facts, Heading, ShownOnce, Tabs, When } from "../ui/parts";
import { matching, pickMany } from "../ui/picker";
import { Loaded } from "../ui/status";
import type { ViewProps } from "./console";
import { Access } from "./grants";
import { Named, permissions } from "./names";

type AppRecord = Schemas["AppWithSecret"];

const NAME: Field = { name: "name", label: "Name", required: true };
const REDIRECTS: Field = {
  name: "redirect_uris",
  label: "Redirect URIs",
  input: lines(),
  hint: "Where a sign-in returns to, one on each line. The app’s documentation names it.",
};
const ALL_CLIENTS: Field = { name: "all_clients", label: "The users of every client can sign in to it", input: check };
const scopes = {
  search: async (q: string) =>
    matching(
      ["profile", "email", "groups", "roles"].map((value) => ({ value, label: value })),
      q,
    ),
};

const DETAILS: Field[] = [
  REDIRECTS,
  { name: "post_logout_redirect_uris", label: "Where a sign-out may return to", input: lines() },
  {
    name: "backchannel_logout_uri",
    label: "Back-channel logout URI",
    input: word,
    hint: "The app is told there when a session ends.",
  },
  { name: "default_scopes", label: "Scopes that it gets without asking", input: pickMany(scopes) },
  {
    name: "claims",
    label: "Further claims",
    input: entries({ label: "Claim", input: word }, { label: "From", input: word, required: true }),
    hint: "From a field such as user.attributes.customer or client.external_id.",
  },
  { name: "permissions", label: "What it may do here in a user’s name", input: pickMany(permissions) },
  {
    name: "access_token_alg",
    label: "Access tokens are signed with",
    input: choice([
      ["ES256", "ES256"],
      ["RS256", "RS256"],
    ]),
    isHalf: true,
  },
  {
    name: "device_flow",
    label: "Device flow",
    input: choice([
      [undefined, "If it has a secret or no redirect URI"],
      [true, "Allowed"],
      [false, "Not allowed"],
    ]),
    isHalf: true,
  },
  { name: "require_pkce", label: "It must use PKCE", input: check },
  { name: "users_only", label: "It cannot sign in as itself", input: check },
];

function useIssuer(): string {
  const { api, appearance } = usePlace();
  return `${appearance.public_url}/oidc/${api.client}`;
}

function Secret({ app }: { app: AppRecord }): VNode {
  return (
    <ShownOnce
      facts={[
        ["Issuer", useIssuer()],
        ["Client ID", app.client_id ?? app.id],
        ["Client secret", app.secret],
      ]}
    />
  );
}

export function AddApp(): VNode {
  const { api, may, link, allowed } = usePlace();
  const kinds = choice([
    [false, "On a server, with a secret"],
    [true, "In a browser or on a phone, without one"],
  ]);
  const fields = [
    NAME,
    { name: "public", label: "It runs", input: kinds },
    ...(allowed.is_administrator ? [REDIRECTS] : []),
    ...(api.client === "system" && allowed.is_administrator ? [ALL_CLIENTS] : []),
  ];
  async function create(values: Values) {
    const app = await api.post<AppRecord>("~/apps", values);
    go(link("apps", app.id));
    return app;
  }
  return (
    <Action
      label="Register an app"
      kind="primary"
      when={may("client/create/app", WHOLE_CLIENT)}
      fields={fields}
      initial={{ public: false }}
      run={create}
      result={(app: AppRecord) => app.secret && <Secret app={app} />}
    />
  );
}

function App({ id, tab }: { id: string; tab?: string }): VNode {
  const { api, may, link, allowed } = usePlace();
  const [target, issuer, can] = [path`~/apps/${id}`, useIssuer(), (address: string) => may(address, `apps/${id}`)];
  const toPaste = (app: AppRecord) => {
    const urls = {
      Discovery: ".well-known/openid-configuration",
      Authorization: "authorize",
      Token: "token",
      Userinfo: "userinfo",
      Keys: "jwks",
    };
    const all = [
      ["Issuer", issuer],
      ["Client ID", app.client_id ?? app.id],
      ...Object.entries(urls).map(([name, it]) => [`${name} URL`, `${issuer}/${it}`]),
    ];
    return (
      <>
        <p class="hint">
          Most apps need only the issuer, the client ID and{" "}
          {app.public ? "no secret" : "the secret, which was shown when it was made"}.
        </p>
        <Facts facts={all.map(([name, text]) => [name!, <Copy text={text!} />])} />
      </>
    );
  };
  const fields = allowed.is_administrator
    ? [NAME, ...DETAILS, ...(api.client === "system" ? [ALL_CLIENTS] : [])]
    : [NAME];
  return (
    <Loaded from={useGet<AppRecord>(target)}>
      {(app) => (
        <>
          <Heading title={app.name} up={["Apps", link("apps")]}>
            <Action
              label="Replace the secret"
              when={!app.public && can("client/rotate/secret")}
              warning="The old one stops working at once."
              run={() => api.post(`${target}/secret`)}
              result={(it: AppRecord) => <Secret app={it} />}
            />
            <Action
              label="Delete"
              title={`Delete ${app.name}?`}
              kind="danger"
              when={can("client/delete/app")}
              warning="Its tokens and keys stop working. This cannot be undone."
              run={() => api.delete(target).then(() => go(link("apps")))}
            />
          </Heading>
          <Tabs
            base={link("apps", id)}
            current={tab}
            tabs={[
              ["connect", "Values to paste", true, () => toPaste(app)],
              [
                "details",
                "Details",
                true,
                () => <RecordEditor target={target} fields={fields} canEdit={can("client/update/app")} />,
              ],
              ["access", "Its own rights", may("authz/list/right"), () => <Access subject={id} />],
              [
                "keys",
                "Keys",
                can("authn/list/app-key"),
                () => (
                  <Keys of={target} canCreate={can("authn/create/app-key")} canDelete={can("authn/delete/app-key")} />
                ),
              ],
            ]}
          />
        </>
      )}
    </Loaded>
  );
}

export function Apps({ segments: [id, tab] }: ViewProps): VNode {
  if (id) return <App id={id} tab={tab} />;
  return (
    <>
      <Heading title="Apps" about="The programs that users sign in to, by OpenID Connect.">
        <AddApp />
      </Heading>
      <List<AppRecord>
        target="~/apps"
        searchBy="q"
        columns={[
          ["Name", (it) => <Named id={it.id} name={it.name} />],
          ["Returns to", (it) => it.redirect_uris?.[0]],
          ["Created", (it) => <When time={it.created_at} isDay />],
        ]}
        empty="There is no app yet."
      />
    </>
  );
}
