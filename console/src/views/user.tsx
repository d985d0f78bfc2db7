// One user's page.

import type { VNode } from "preact";

import { Keys, Passkeys, Sessions } from "../account/credentials";
import { languageField } from "../account/profile";
import { path } from "../api";
import { useGet, usePlace } from "../place";
import { go } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { attributes } from "../ui/composite";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { check, email, newPassword, word } from "../ui/inputs";
import { List } from "../ui/list";
import { Badge, Heading, Section, Tabs, When } from "../ui/parts";
import { pick } from "../ui/picker";
import { Loaded } from "../ui/status";
import { connections } from "./connections";
import { Access } from "./grants";
import { nameOf } from "./names";
import { Events } from "./trail";

type UserRecord = Schemas["User"];

export function Status({ of: { status } }: { of: Values }): VNode {
  return status === "disabled" ? (
    <Badge tone="bad">Disabled</Badge>
  ) : status === "invited" ? (
    <Badge tone="warn">Invited</Badge>
  ) : (
    <>Active</>
  );
}

const profileFields = (): Field[] => [
  { name: "given_name", label: "First name", isHalf: true },
  { name: "family_name", label: "Last name", isHalf: true },
  { name: "display_name", label: "Shown as", hint: "Without this, the first and the last name." },
  { name: "username", label: "Username", input: word, required: true, isHalf: true },
  { name: "email", label: "E-mail", input: email, isHalf: true },
  { name: "email_verified", label: "The address is known to be theirs", input: check },
  languageField(),
  { name: "external_id", label: "Id in another system", input: word, isHalf: true },
  { name: "attributes", label: "Attributes", input: attributes },
];

function Factors({ user }: { user: UserRecord }): VNode {
  const { api, may } = usePlace();
  const remove = (
    <Action
      label="Remove the authenticator"
      kind="danger"
      when={may("authn/delete/user-totp", `users/${user.id}`)}
      warning="Do this only when you are sure who is asking. Their recovery codes go too."
      run={() => api.delete(path`~/users/${user.id}/totp`)}
    />
  );
  const totp = useGet<Schemas["TotpStatus"]>(path`~/users/${user.id}/totp`);
  return (
    <Section title="Authenticator" actions={totp.data?.enabled && remove}>
      <Loaded from={totp}>
        {(it) => (
          <p>{it.enabled ? `They have one, and ${it.recovery_codes_left} recovery codes.` : "They have none."}</p>
        )}
      </Loaded>
    </Section>
  );
}

function Identities({ user }: { user: UserRecord }): VNode {
  const { api, may } = usePlace();
  const [target, resource] = [path`~/users/${user.id}/identities`, `users/${user.id}`];
  const connection: Field = { name: "connection", label: "Provider", input: pick(connections), required: true };
  const subject: Field = {
    name: "subject",
    label: "Their subject there",
    input: word,
    required: true,
    hint: "A refused sign-in shows it in the audit trail.",
  };
  const at = (values: Values) => target + path`/${values.connection}`;
  const actions = [
    <Action
      label="Unlink"
      when={may("federation/delete/identity", resource)}
      fields={[connection]}
      run={(values) => api.delete(at(values))}
    />,
    <Action
      label="Link"
      when={may("federation/set/identity", resource)}
      fields={[connection, subject]}
      run={(values) => api.put(at(values), { subject: values.subject })}
    />,
  ];
  return (
    <Section title="At providers" actions={actions}>
      <List<Schemas["LinkedIdentity"]>
        target={target}
        isWhole
        columns={[
          ["Issuer", (it) => it.issuer],
          ["Subject", (it) => it.subject],
          ["Linked", (it) => <When time={it.created_at} />],
        ]}
        empty="They are linked to no provider."
      />
    </Section>
  );
}

function SignInTab({ user }: { user: UserRecord }): VNode {
  const { api, may, me } = usePlace();
  const [base, can] = [path`~/users/${user.id}`, (address: string) => may(address, `users/${user.id}`)];
  const help = [
    <Action
      label="Invite again"
      when={user.status === "invited" && can("authn/send/invitation")}
      run={() => api.post(`${base}/invitation`)}
      done="The invitation is on its way."
    />,
    <Action
      label="Mail a reset link"
      when={user.status === "active" && Boolean(user.email) && can("user/update/user")}
      run={() => api.post("~/password-resets", { username: user.username })}
      done="If they may have a password, a link is on its way."
    />,
    <Action
      label="Set a password"
      when={user.id !== me.id && can("authn/set/password")}
      warning="This ends their sessions and their keys."
      fields={[{ name: "password", label: "New password", input: newPassword, required: true }]}
      run={(values) => api.put(`${base}/password`, values)}
    />,
  ];
  return (
    <>
      <Section title="Password" when={help.some((it) => it.props.when)} actions={help} />
      {can("authn/get/user-totp") && <Factors user={user} />}
      {can("authn/list/user-passkey") && (
        <Passkeys
          of={base}
          actions={({ id, name }) => (
            <Action
              label="Remove"
              title={`Remove ${name}?`}
              kind="danger"
              when={user.id !== me.id && can("authn/delete/user-passkey")}
              warning="They can no longer sign in with it. All their sessions and API keys end, and their webhooks stop."
              run={() => api.delete(base + path`/passkeys/${id}`)}
            />
          )}
        />
      )}
      {can("authn/list/user-session") && <Sessions of={base} canEnd={can("authn/end/user-session")} />}
      {can("authn/list/user-key") && (
        <Keys of={base} canCreate={can("authn/create/user-key")} canDelete={can("authn/delete/user-key")} />
      )}
      {can("federation/list/identity") && <Identities user={user} />}
    </>
  );
}

function Actions({ user }: { user: UserRecord }): VNode {
  const { api, may, me, link, actAs, helperToken } = usePlace();
  const [base, name, isDisabled] = [path`~/users/${user.id}`, nameOf(user), user.status === "disabled"];
  const can = (address: string) => user.id !== me.id && may(address, `users/${user.id}`);
  async function help(values: Values) {
    const { token } = await api.post<Schemas["ImpersonationToken"]>(`${base}/impersonation`, values);
    go(link("account"));
    actAs(token);
  }
  return (
    <>
      <Action
        label="Act as"
        title={`Act as ${name}`}
        when={user.status === "active" && !helperToken && can("authn/impersonate/user")}
        warning="You see what they see, for an hour at most. They are shown that you did, and why."
        fields={[{ name: "reason", label: "Reason", required: true }]}
        run={help}
      />
      <Action
        label="Download their data"
        when={can("user/reveal/person")}
        run={() => api.download(`${base}/export`, `${user.username}.json`)}
      />
      <Action
        label="Disable"
        title={`Disable ${name}?`}
        when={!isDisabled && can("user/update/user")}
        warning="They are signed out everywhere, and cannot sign in until you enable them."
        run={() => api.patch(base, { status: "disabled" })}
      />
      <Action
        label="Enable"
        when={isDisabled && can("user/update/user")}
        run={() => api.patch(base, { status: "active" })}
      />
      <Action
        label="Delete"
        title={`Delete ${name}?`}
        kind="danger"
        when={can("user/delete/user")}
        warning="Their account, personal books and values in the audit trail are erased. This cannot be undone."
        run={() => api.delete(base).then(() => go(link("users")))}
      />
    </>
  );
}

export function User({ id, tab }: { id: string; tab?: string }): VNode {
  const { may, link } = usePlace();
  const [target, resource] = [path`~/users/${id}`, `users/${id}`];
  const any = (...addresses: string[]) => addresses.some((address) => may(address, resource));
  return (
    <Loaded from={useGet<UserRecord>(target)}>
      {(user) => (
        <>
          <Heading
            title={nameOf(user)}
            badge={user.status !== "active" && <Status of={user} />}
            about={user.email ?? user.username}
            up={["Users", link("users")]}
          >
            <Actions user={user} />
          </Heading>
          <Tabs
            base={link("users", id)}
            current={tab}
            tabs={[
              [
                "profile",
                "Profile",
                true,
                () => <RecordEditor target={target} fields={profileFields()} canEdit={any("user/update/user")} />,
              ],
              [
                "access",
                "Groups and rights",
                may("authz/list/group") || may("authz/list/right"),
                () => <Access subject={id} />,
              ],
              [
                "sign-in",
                "Sign-in",
                any("user/update/user", "authn/set/password", "authn/list/user-session", "authn/list/user-key"),
                () => <SignInTab user={user} />,
              ],
              ["history", "History", may("event/list/event"), () => <Events about={{ resource }} actor={id} />],
            ]}
          />
        </>
      )}
    </Loaded>
  );
}
