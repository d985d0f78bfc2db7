// Who has which role, and why somebody may do something.

import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { type Query, path } from "../api";
import { usePlace } from "../place";
import { useParameter } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { Control, type Field, Form } from "../ui/form";
import { check, choice, day, word } from "../ui/inputs";
import { type Column, List } from "../ui/list";
import { Badge, Heading, Section, Tabs, When } from "../ui/parts";
import { pick } from "../ui/picker";
import type { ViewProps } from "./console";
import { Named, Scope, books, grantees, groups, permissions, roles, subjects, users } from "./names";

/** The fields by which a resource is chosen. `whole` is the label for none. */
function resourceFields(label: string, whole: string): Field[] {
  const kinds = choice([
    [undefined, whole],
    ["book", "One address book"],
    ["group", "The members of a group"],
    ["user", "One user"],
    ["resource", "Another path"],
  ]);
  const fields: Field[] = [
    { name: "book", label: "Book", input: pick(books) },
    { name: "group", label: "Group", input: pick(groups) },
    { name: "user", label: "User", input: pick(users) },
    {
      name: "resource",
      label: "Path",
      input: word,
      hint: "Such as config/shop.currency, or one of your own services’.",
    },
  ];
  return [
    { name: "kind", label, input: kinds },
    ...fields.map((it) => ({ ...it, required: true, when: (values: Values) => values.kind === it.name })),
  ];
}

function withResource({ kind, book, group, user, resource, ...rest }: Values): Values {
  return { ...rest, resource: kind === "book" ? `books/${book}` : group || user ? `users/${group ?? user}` : resource };
}

export function GiveRole({ given = {} }: { given?: Values }): VNode {
  const { api, may } = usePlace();
  const fields: Field[] = [
    { name: "subject", label: "User, group or app", input: pick(grantees), required: true },
    { name: "role", label: "Role", input: may("authz/list/role") ? pick(roles) : word, required: true },
    ...resourceFields("For", api.client === "system" ? "Everything, in every client" : "Everything in this client"),
    { name: "own_only", label: "Only on the records that they own", input: check },
    { name: "expires_at", label: "Last day", input: day(1) },
  ];
  return (
    <Action
      label="Give a role"
      kind="primary"
      when={may("authz/create/grant")}
      fields={fields.filter((it) => !given[it.name])}
      run={(values) => api.post("~/grants", { ...withResource(values), ...given })}
    />
  );
}

export function GrantList({ query, filters }: { query: Query; filters?: VNode[] }): VNode {
  const { api, may, link } = usePlace();
  const columns: [string, ...Column<Schemas["Grant"]>][] = [
    ["subject", "Who", (it) => <Named id={it.subject} name={it.subject_name} />],
    ["role", "Role", (it) => (may("authz/list/role") ? <a href={link("roles", it.role)}>{it.role}</a> : it.role)],
    ["resource", "For", (it) => <Scope of={it} />],
    ["", "Until", (it) => (it.expires_at ? <When time={it.expires_at} /> : "No end")],
  ];
  return (
    <List<Schemas["Grant"]>
      target="~/grants"
      query={query}
      filters={filters}
      columns={columns.filter(([name]) => filters || !query[name]).map(([, ...column]) => column)}
      actions={(it) => (
        <Action
          label="Take away"
          kind="danger"
          when={may("authz/delete/grant")}
          warning={`${it.subject_name ?? "Its holder"} loses the role ${it.role} at once.`}
          run={() => api.delete(path`~/grants/${it.id}`)}
        />
      )}
      empty={filters ? "There is no such grant." : "None."}
    />
  );
}

function Reason({ of }: { of: { role?: string | null; group?: string | null } }): VNode {
  return (
    <>
      the role <strong>{of.role}</strong>
      {of.group && (
        <>
          , as a member of <Named id={of.group} />
        </>
      )}
    </>
  );
}

/** A subject's groups and grants, and each right with its reason. */
export function Access({ subject }: { subject: string }): VNode {
  const { api, may } = usePlace();
  const member = (group: string) => path`~/groups/${group}/members/${subject}`;
  const join = (
    <Action
      label="Add to a group"
      when={may("authz/set/member")}
      fields={[{ name: "group", label: "Group", input: pick(groups), required: true }]}
      run={({ group }) => api.put(member(group))}
    />
  );
  return (
    <>
      <Section
        title="Groups"
        about="Also those that they are in through another."
        when={may("authz/list/group")}
        actions={join}
      >
        <List<Schemas["Group"]>
          target="~/groups"
          query={{ member: subject }}
          columns={[["Group", (it) => <Named id={it.id} name={it.name} />]]}
          actions={(it) => (
            <Action
              label="Remove"
              when={may("authz/delete/member", `groups/${it.id}`)}
              run={() => api.delete(member(it.id))}
            />
          )}
          empty="None."
        />
      </Section>
      <Section title="Own roles" when={may("authz/list/grant")} actions={<GiveRole given={{ subject }} />}>
        <GrantList query={{ subject }} />
      </Section>
      <Section title="Rights" when={may("authz/list/right")}>
        <List<Schemas["Right"]>
          target={path`~/subjects/${subject}/rights`}
          columns={[
            ["Permission", (it) => <code>{it.permission}</code>],
            ["For", (it) => <Scope of={it} />],
            ["Because of", (it) => <Reason of={it} />],
          ]}
          empty="None, besides what anybody may do with their own account."
        />
      </Section>
    </>
  );
}

function Check(): VNode {
  const { api } = usePlace();
  const [decision, setDecision] = useState<Schemas["Decision"]>();
  const fields: Field[] = [
    { name: "subject", label: "May", input: pick(grantees), required: true },
    { name: "permission", label: "Do", input: pick(permissions), required: true },
    ...resourceFields("With", "Anything"),
  ];
  return (
    <>
      <Form
        fields={fields}
        label="Check"
        onEdit={() => setDecision(undefined)}
        submit={async (values) =>
          setDecision((await api.ask<Schemas["Decision"]>("~/checks", withResource(values))).value)
        }
      />
      <p role="status" class="verdict">
        {decision?.allowed && (
          <>
            <Badge tone="good">Yes</Badge> Because of <Reason of={decision} />.
          </>
        )}
        {decision?.allowed === false && (
          <>
            <Badge tone="bad">No</Badge> Because {decision.reason}.
          </>
        )}
      </p>
    </>
  );
}

function AllGrants(): VNode {
  const [[subject, setSubject], [role, setRole]] = [useParameter("subject"), useParameter("role")];
  const filters = [
    <Control field={{ name: "subject", label: "Who", input: pick(subjects) }} value={subject} set={setSubject} />,
    <Control field={{ name: "role", label: "Role", input: pick(roles) }} value={role} set={setRole} />,
  ];
  return <GrantList query={{ subject, role }} filters={filters} />;
}

export function Grants({ segments: [tab] }: ViewProps): VNode {
  const { may, link } = usePlace();
  return (
    <>
      <Heading title="Grants" about="Who has which role.">
        <GiveRole />
      </Heading>
      <Tabs
        base={link("grants")}
        current={tab}
        tabs={[
          ["all", "All", may("authz/list/grant"), () => <AllGrants />],
          ["check", "May they?", may("authz/check/permission"), () => <Check />],
        ]}
      />
    </>
  );
}
