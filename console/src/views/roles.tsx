import type { VNode } from "preact";

import { path } from "../api";
import { WHOLE_CLIENT, useGet, usePlace } from "../place";
import { go } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { group } from "../ui/composite";
import { Editor } from "../ui/editor";
import type { Field } from "../ui/form";
import { check, word } from "../ui/inputs";
import { List } from "../ui/list";
import { Heading, Section, clipped } from "../ui/parts";
import { pickMany } from "../ui/picker";
import { Loaded } from "../ui/status";
import type { ViewProps } from "./console";
import { GiveRole, GrantList } from "./grants";
import { groups, permissions, roles } from "./names";

const SOURCES = { built_in: "Built in", server: "The whole server", client: "This client" };
const PERMISSIONS: Field = {
  name: "permissions",
  label: "Permissions",
  input: pickMany(permissions),
  hint: "Search by what it does, such as “invite”.",
};
const ASSIGNS: Field = {
  name: "assigns",
  label: "What its holder may hand out without holding it",
  input: group([
    { name: "roles", label: "Roles", input: pickMany(roles) },
    { name: "groups", label: "Groups", input: pickMany(groups) },
  ]),
};

function Role({ role }: { role: Schemas["Role"] }): VNode {
  const { api, may, link } = usePlace();
  const [target, noun] =
    role.source === "server" ? [path`/v1/roles/${role.name}`, "server-role"] : [path`~/roles/${role.name}`, "role"];
  // A server-wide one is changed in `system`, where it is plain that all clients get the change.
  const isOwn = role.source === "client" || (role.source === "server" && api.client === "system");
  const can = (verb: string) => isOwn && may(`authz/${verb}/${noun}`, `roles/${role.name}`);
  return (
    <>
      <Heading title={role.name} about={SOURCES[role.source]} up={["Roles", link("roles")]}>
        <Action
          label="Delete"
          title={`Delete ${role.name}?`}
          kind="danger"
          when={can("delete")}
          warning="This cannot be undone. A role that is in use is not deleted."
          run={() => api.delete(target).then(() => go(link("roles")))}
        />
      </Heading>
      <Editor
        id={target}
        fields={can("set") || role.assigns ? [PERMISSIONS, ASSIGNS] : [PERMISSIONS]}
        canEdit={can("set")}
        load={() => api.versioned(path`~/roles/${role.name}`)}
        save={(changes, { value: { permissions, assigns }, etag }) =>
          api.put(target, { permissions, assigns, ...changes }, etag)
        }
      />
      <Section title="Who has it" when={may("authz/list/grant")} actions={<GiveRole given={{ role: role.name }} />}>
        <GrantList query={{ role: role.name }} />
      </Section>
    </>
  );
}

function OneRole({ name }: { name: string }): VNode {
  return <Loaded from={useGet<Schemas["Role"]>(path`~/roles/${name}`)}>{(role) => <Role role={role} />}</Loaded>;
}

export function Roles({ segments: [name] }: ViewProps): VNode {
  const { api, may, link } = usePlace();
  if (name) return <OneRole name={name} />;
  async function create({ name, is_shared, permissions = [] }: Values) {
    await api.create(is_shared ? path`/v1/roles/${name}` : path`~/roles/${name}`, { permissions });
    go(link("roles", name));
  }
  const fields: Field[] = [
    { name: "name", label: "Name", input: word, required: true, hint: "Lower-case letters, digits and hyphens." },
    PERMISSIONS,
    {
      name: "is_shared",
      label: "Every client can use it",
      input: check,
      when: () => api.client === "system" && may("authz/set/server-role"),
    },
  ];
  return (
    <>
      <Heading title="Roles" about="A role is a list of permissions. A grant gives it to a user, a group or an app.">
        <Action
          label="Create a role"
          kind="primary"
          when={may("authz/set/role", WHOLE_CLIENT)}
          fields={fields}
          run={create}
        />
      </Heading>
      <List<Schemas["Role"]>
        target="~/roles"
        searchBy="q"
        columns={[
          ["Name", (it) => <a href={link("roles", it.name)}>{it.name}</a>],
          ["Permissions", (it) => <code>{clipped(it.permissions.join(", "))}</code>],
          ["From", (it) => SOURCES[it.source]],
        ]}
        empty="There is no role."
      />
    </>
  );
}
