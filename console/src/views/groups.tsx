import type { VNode } from "preact";

import { path } from "../api";
import { WHOLE_CLIENT, useGet, usePlace } from "../place";
import { go } from "../route";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { List } from "../ui/list";
import { Heading, Tabs } from "../ui/parts";
import { pick } from "../ui/picker";
import { Loaded } from "../ui/status";
import type { ViewProps } from "./console";
import { Access } from "./grants";
import { Named, subjects } from "./names";

const FIELDS: Field[] = [
  { name: "name", label: "Name", required: true },
  { name: "description", label: "Description" },
];

function Group({ id, tab }: { id: string; tab?: string }): VNode {
  const { api, may, link } = usePlace();
  const [target, can] = [path`~/groups/${id}`, (address: string) => may(address, `groups/${id}`)];
  const members = () => (
    <List<Schemas["Member"]>
      target={`${target}/members`}
      columns={[
        ["Member", (it) => <Named id={it.member} name={it.name} />],
        ["Username", (it) => it.username ?? (it.member.startsWith("grp_") ? "A group" : "An app")],
      ]}
      actions={(it) => (
        <Action
          label="Remove"
          when={can("authz/delete/member")}
          run={() => api.delete(target + path`/members/${it.member}`)}
        />
      )}
      empty="It has no member yet."
    />
  );
  return (
    <Loaded from={useGet<Schemas["Group"]>(target)}>
      {(group) => (
        <>
          <Heading title={group.name} about={group.description ?? undefined} up={["Groups", link("groups")]}>
            <Action
              label="Delete"
              title={`Delete ${group.name}?`}
              kind="danger"
              when={can("authz/delete/group")}
              warning="Its members lose its rights. This cannot be undone."
              run={() => api.delete(target).then(() => go(link("groups")))}
            />
            <Action
              label="Add a member"
              kind="primary"
              when={can("authz/set/member")}
              fields={[{ name: "member", label: "User, group or app", input: pick(subjects), required: true }]}
              run={({ member }) => api.put(target + path`/members/${member}`)}
            />
          </Heading>
          <Tabs
            base={link("groups", id)}
            current={tab}
            tabs={[
              ["members", "Members", can("authz/list/member"), members],
              ["access", "Rights", may("authz/list/right"), () => <Access subject={id} />],
              [
                "details",
                "Details",
                true,
                () => <RecordEditor target={target} fields={FIELDS} canEdit={can("authz/update/group")} />,
              ],
            ]}
          />
        </>
      )}
    </Loaded>
  );
}

export function Groups({ segments: [id, tab] }: ViewProps): VNode {
  const { api, may, link } = usePlace();
  if (id) return <Group id={id} tab={tab} />;
  return (
    <>
      <Heading title="Groups" about="Members share the rights of their group.">
        <Action
          label="Create a group"
          kind="primary"
          when={may("authz/create/group", WHOLE_CLIENT)}
          fields={FIELDS}
          run={(values) => api.post<Schemas["Group"]>("~/groups", values).then((it) => go(link("groups", it.id)))}
        />
      </Heading>
      <List<Schemas["Group"]>
        target="~/groups"
        searchBy="q"
        columns={[
          ["Name", (it) => <Named id={it.id} name={it.name} />],
          ["Description", (it) => it.description],
        ]}
        empty="There is no group yet."
      />
    </>
  );
}
