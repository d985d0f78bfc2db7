import type { VNode } from "preact";

import { withQuery } from "../api";
import { Import } from "../books/import";
import { WHOLE_CLIENT, usePlace } from "../place";
import { useParameter } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { Control, type Field } from "../ui/form";
import { choice, email, newPassword, word } from "../ui/inputs";
import { type Column, List } from "../ui/list";
import { Heading } from "../ui/parts";
import { pick, pickMany } from "../ui/picker";
import type { ViewProps } from "./console";
import { Named, groups, nameOf, roles } from "./names";
import { Status, User } from "./user";

export function AddUsers(): VNode {
  const { api, may, allowed } = usePlace();
  // One who manages the members of a group can add users only to that.
  const narrowed = allowed.items.find((it) => it.address === "user/create/user")?.resources ?? [];
  const managed = narrowed.flatMap((it) => /^users\/(grp_\w+)$/.exec(it)?.[1] ?? []);
  const initial = { groups: managed.length > 0 ? managed : undefined };
  const common: Field[] = [
    { name: "given_name", label: "First name", isHalf: true },
    { name: "family_name", label: "Last name", isHalf: true },
    {
      name: "groups",
      label: "Groups",
      input: pickMany(groups),
      when: () => may("authz/list/group") || managed.length > 1,
    },
    {
      name: "roles",
      label: "Roles",
      input: pickMany(roles),
      when: () => may("authz/list/role") && may("authz/create/grant"),
    },
  ];
  return (
    <>
      <Action
        label="Add a user"
        when={may("user/create/user")}
        fields={[
          { name: "username", label: "Username", input: word, required: true },
          { name: "email", label: "E-mail", input: email },
          { name: "password", label: "Password", input: newPassword },
          ...common,
        ]}
        initial={initial}
        run={(values) => api.post("~/users", { ...initial, ...values })}
        done="The user is added."
      />
      <Action
        label="Invite a user"
        kind="primary"
        when={may("authn/create/invitation") && may("user/create/user")}
        fields={[
          {
            name: "email",
            label: "E-mail",
            input: email,
            required: true,
            hint: "They get a link, and choose how they sign in.",
          },
          ...common,
        ]}
        initial={initial}
        run={(values) => api.post("~/invitations", { ...initial, ...values })}
        done="The invitation is on its way."
      />
    </>
  );
}

const IMPORTED_FIELDS: [string, string][] = [
  ["username", "Username"],
  ["email", "E-mail"],
  ["display_name", "Full name"],
  ["given_name", "First name"],
  ["family_name", "Last name"],
  ["external_id", "Id in another system"],
  ["locale", "Language"],
  ["status", "Status"],
  ["groups", "Groups"],
  ["roles", "Roles"],
  ["password", "Password"],
  ["password_hash", "Password hash"],
];

const PREVIEW: Column<Values>[] = [
  ["Name", (it) => nameOf(it as Schemas["User"])],
  ["Username", (it) => it.username],
  ["E-mail", (it) => it.email],
  ["Status", (it) => <Status of={it} />],
];

export function Users({ segments: [id, tab] }: ViewProps): VNode {
  const { api, may, link } = usePlace();
  const [[status, setStatus], [group, setGroup]] = [useParameter("status"), useParameter("group")];
  if (id === "import") {
    const fields = (title: string): [string, string][] => [
      ...IMPORTED_FIELDS,
      [`attributes.${title}`, "An attribute of this name"],
    ];
    return (
      <>
        <Heading
          title="Import users"
          up={["Users", link("users")]}
          about="CSV, .xlsx or JSON, also as Entra ID, Okta, Google Workspace and Auth0 export them."
        />
        <Import target="~/users/import" fields={fields} preview={PREVIEW} back={link("users")} />
      </>
    );
  }
  if (id) return <User id={id} tab={tab} />;
  const statuses = choice([
    [undefined, "Any"],
    ["active", "Active"],
    ["invited", "Invited"],
    ["disabled", "Disabled"],
  ]);
  return (
    <>
      <Heading title="Users">
        <Action
          label="Export"
          when={may("user/export/user", WHOLE_CLIENT)}
          run={() => api.download("~/users/export", "users.csv")}
        />
        {may("user/import/user", WHOLE_CLIENT) && (
          <a class="button" href={link("users", "import")}>
            Import
          </a>
        )}
        <AddUsers />
      </Heading>
      <List<Schemas["User"]>
        target={withQuery("~/users", { status, group })}
        searchBy="q"
        filters={[
          <Control
            field={{ name: "status", label: "Status", input: statuses }}
            value={status || undefined}
            set={setStatus}
          />,
          may("authz/list/group") && (
            <Control field={{ name: "group", label: "Group", input: pick(groups) }} value={group} set={setGroup} />
          ),
        ]}
        columns={[["Name", (it) => <Named id={it.id} name={nameOf(it)} />], ...PREVIEW.slice(1)]}
        empty={status || group ? "No user is like that." : "There is no user yet."}
      />
    </>
  );
}
