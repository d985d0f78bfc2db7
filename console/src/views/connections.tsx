// A client's own identity providers.

import type { VNode } from "preact";

import { path } from "../api";
import { useGet, usePlace } from "../place";
import { go } from "../route";
import type { Page, Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { entries } from "../ui/composite";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { check, choice, lines, newPassword, word } from "../ui/inputs";
import { List } from "../ui/list";
import { Badge, Copy, Facts, Heading, Section } from "../ui/parts";
import { type Source, matching, pick, pickMany } from "../ui/picker";
import { Loaded } from "../ui/status";
import { groups, users } from "./names";

type ConnectionRecord = Schemas["Connection"];

export const connections: Source = {
  async search(q, { api }) {
    const { items } = await api.get<Page<ConnectionRecord>>("~/connections");
    return matching(
      items.map((it) => ({ value: it.id, label: it.name, note: it.issuer })),
      q,
    );
  },
};

const NAME: Field = { name: "name", label: "Name on its button", required: true };
const CLIENT_ID: Field = { name: "client_id", label: "Client ID", input: word, required: true };
const SECRET: Field = { name: "client_secret", label: "Client secret", input: newPassword, required: true };
const DOMAIN: Field = {
  name: "hosted_domain",
  label: "Google Workspace domain",
  input: word,
  when: (it) => /google/.test(it.issuer),
};

const FIELDS: Field[] = [
  NAME,
  CLIENT_ID,
  DOMAIN,
  {
    name: "match_by",
    label: "At their first sign-in, a person is the user",
    input: choice([
      ["scim_id", "Whom SCIM has made with their id"],
      ["scim_username", "Whom SCIM has made with their id or username"],
      ["external_id", "Who has their id, as after an import"],
    ]),
  },
  { name: "create_users", label: "Anybody else gets a new user", input: check },
  {
    name: "groups",
    label: "Groups that follow the provider",
    input: entries({ label: "There" }, { label: "Here", input: pick(groups), required: true }),
  },
  { name: "scopes", label: "Further scopes", input: lines(), hint: "Okta needs the scope groups to send those." },
  { name: "exclusive", label: "It is the only way to sign in", input: check },
  {
    name: "exceptions",
    label: "Except for these, in an emergency",
    input: pickMany(users),
    when: (it) => it.exclusive,
  },
];

const State = ({ of }: { of: ConnectionRecord }): VNode =>
  of.enabled ? <Badge tone="good">{of.exclusive ? "The only way in" : "Enabled"}</Badge> : <Badge>Not enabled</Badge>;

export function Connection({ id }: { id: string }): VNode {
  const { api, link, allowed } = usePlace();
  const [target, when] = [path`~/connections/${id}`, allowed.is_administrator];
  const trial = ({ url }: Schemas["Redirect"]) => (
    <p>
      <a href={url} target="_blank" rel="noreferrer">
        Sign in at the provider
      </a>
      , in a new tab. It shows what a real sign-in would do, and changes nothing.
    </p>
  );
  return (
    <Loaded from={useGet<ConnectionRecord>(target)}>
      {(it) => (
        <>
          <Heading title={it.name} badge={<State of={it} />} up={["Providers", link("sign-in", "providers")]}>
            <Action label="Try it" when={when} run={() => api.post(`${target}/trial`)} result={trial} />
            <Action
              label="Replace the secret"
              when={when}
              fields={[SECRET]}
              run={(values) => api.patch(target, values)}
            />
            <Action
              label="Disable"
              when={when && it.enabled}
              warning="Whoever has signed in through a provider is signed out."
              run={() => api.patch(target, { enabled: false })}
            />
            <Action
              label="Enable"
              kind="primary"
              when={when && !it.enabled}
              run={() => api.patch(target, { enabled: true })}
            />
            <Action
              label="Delete"
              title={`Delete ${it.name}?`}
              kind="danger"
              when={when}
              warning="Its users stay, but cannot sign in through it. This cannot be undone."
              run={() => api.delete(target).then(() => go(link("sign-in", "providers")))}
            />
          </Heading>
          <Facts
            facts={[
              ["Issuer", it.issuer],
              ["Redirect URI, for the provider", <Copy text={it.redirect_uri} />],
            ]}
          />
          <RecordEditor target={target} fields={FIELDS} canEdit={when} />
        </>
      )}
    </Loaded>
  );
}

export function Connections(): VNode {
  const { api, link, allowed, appearance } = usePlace();
  const uri = <Copy text={`${appearance.public_url}/oidc/${api.client}/callback`} />;
  async function create(values: Values) {
    await api.post("~/connections", { ...values, enabled: false });
    go(link("sign-in", "providers", values.id));
  }
  const add = (
    <Action
      label="Connect a provider"
      kind="primary"
      when={allowed.is_administrator}
      warning={
        <>
          Register a web app at the provider, with this redirect URI: {uri} The connection counts only once you enable
          it.
        </>
      }
      fields={[
        { ...NAME, isHalf: true },
        { name: "id", label: "Short name", input: word, required: true, isHalf: true },
        {
          name: "issuer",
          label: "Issuer",
          input: word,
          required: true,
          hint: "Such as https://login.microsoftonline.com/TENANT-ID/v2.0, https://accounts.google.com or https://COMPANY.okta.com.",
        },
        CLIENT_ID,
        SECRET,
        DOMAIN,
      ]}
      run={create}
    />
  );
  return (
    <Section
      title="Providers"
      about="Users can sign in through their company’s Entra ID, Google Workspace, Okta or another."
      actions={add}
    >
      <List<ConnectionRecord>
        target="~/connections"
        columns={[
          ["Name", (it) => <a href={link("sign-in", "providers", it.id)}>{it.name}</a>],
          ["Issuer", (it) => it.issuer],
          ["State", (it) => <State of={it} />],
        ]}
        empty="None is connected."
      />
    </Section>
  );
}
