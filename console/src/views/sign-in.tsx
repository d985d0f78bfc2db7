// How a client's users get in: its policy, its providers and its directory.

import type { VNode } from "preact";

import { usePlace } from "../place";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import type { Field } from "../ui/form";
import { check, day, number, seconds } from "../ui/inputs";
import { Copy, Facts, Heading, Section, ShownOnce, Tabs } from "../ui/parts";
import { Connection, Connections } from "./connections";
import type { ViewProps } from "./console";
import { SettingsEditor } from "./settings";

const POLICY: Field[] = [
  { name: "require_totp", label: "Everybody needs a second factor", input: check, hint: "Sessions without one end." },
  { name: "require_passkey", label: "Everybody needs a passkey", input: check },
  { name: "self_registration", label: "Anybody can create an account", input: check },
  { name: "allow_impersonation", label: "Support people can act as a user", input: check },
  { name: "password_min_length", label: "Characters in a password, at least", input: number(), required: true },
  { name: "session_lifetime_seconds", label: "A session lasts", input: seconds, required: true, isHalf: true },
  { name: "session_idle_seconds", label: "An idle session ends after", input: seconds, required: true, isHalf: true },
  { name: "invitation_lifetime_seconds", label: "An invitation lasts", input: seconds, required: true, isHalf: true },
  { name: "reset_lifetime_seconds", label: "A reset link lasts", input: seconds, required: true, isHalf: true },
];

function Directory(): VNode {
  const { api, appearance, link } = usePlace();
  const create = (
    <Action
      label="Create a token"
      kind="primary"
      fields={[
        { name: "name", label: "Name of the directory" },
        { name: "expires_at", label: "Last day", input: day(1), hint: "By default in a year." },
      ]}
      run={(values) => api.post("~/scim-tokens", values)}
      result={(it: Schemas["ScimToken"]) => (
        <ShownOnce
          facts={[
            ["Tenant URL", it.url],
            ["Secret token", it.token],
          ]}
        />
      )}
    />
  );
  return (
    <Section
      title="SCIM"
      about="A directory such as Entra ID or Okta creates users and groups here, and disables those who leave."
      actions={create}
    >
      <Facts facts={[["Tenant URL", <Copy text={`${appearance.public_url}/scim/${api.client}/v2`} />]]} />
      <p class="hint">
        Each token is the key of one of the <a href={link("apps")}>apps</a>. Delete it there to revoke it.
      </p>
    </Section>
  );
}

export function SignIn({ segments: [tab, id] }: ViewProps): VNode {
  const { may, link } = usePlace();
  if (id) return <Connection id={id} />;
  return (
    <>
      <Heading title="Sign-in" />
      <Tabs
        base={link("sign-in")}
        current={tab}
        tabs={[
          ["policy", "Policy", may("config/get/setting"), () => <SettingsEditor prefix="ebl.authn." fields={POLICY} />],
          ["providers", "Providers", may("federation/list/connection"), () => <Connections />],
          ["scim", "SCIM", may("scim/create/token"), () => <Directory />],
        ]}
      />
    </>
  );
}
