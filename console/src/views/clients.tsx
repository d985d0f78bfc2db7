import type { VNode } from "preact";

import { path, withQuery } from "../api";
import { announceChange } from "../load";
import { usePlace } from "../place";
import { go } from "../route";
import type { Schemas, Values } from "../types";
import { Action } from "../ui/action";
import { email, file, text, word } from "../ui/inputs";
import { List, Table } from "../ui/list";
import { Badge, Heading, Tabs, When } from "../ui/parts";
import { pick } from "../ui/picker";
import type { ViewProps } from "./console";
import { clients } from "./names";

export function AddClient(): VNode {
  const { api, may } = usePlace();
  async function create({ email, ...values }: Values) {
    await api.post("/v1/clients", { ...values, admin: email && { email } });
    go(`#/${values.id}/overview`);
  }
  return (
    <Action
      label="Create a client"
      kind="primary"
      when={may("client/create/client")}
      fields={[
        { name: "name", label: "Name", required: true },
        {
          name: "id",
          label: "Short name",
          required: true,
          input: word,
          hint: "Lower-case letters, digits and hyphens, such as acme. It is part of its URLs, and cannot be changed.",
        },
        { name: "email", label: "E-mail of its first administrator", input: email, hint: "They get an invitation." },
        {
          name: "template",
          label: "Start from another client",
          input: pick(clients),
          hint: "Its roles, groups, settings and books are copied.",
        },
      ]}
      run={create}
    />
  );
}

function Restore(): VNode {
  const { api, allowed } = usePlace();
  async function restore({ backup, id, passphrase }: Values) {
    // A header takes bytes, not letters.
    const headers = passphrase
      ? { "ebl-passphrase": String.fromCharCode(...new TextEncoder().encode(passphrase)) }
      : {};
    return api.upload(withQuery("/v1/restored-clients", { id }), backup, () => {}, headers).finally(announceChange);
  }
  return (
    <Action
      label="Restore a backup"
      when={allowed.is_operator}
      fields={[
        { name: "backup", label: "The client’s backup", input: file, required: true },
        { name: "id", label: "Short name", input: word, required: true },
        { name: "passphrase", label: "Passphrase, if it has one", input: text({ type: "password" }) },
      ]}
      run={restore}
      result={({ client, left_out }: Schemas["RestoredClient"]) => (
        <>
          <p>{client.name} is restored.</p>
          {left_out.length > 0 && (
            <Table
              items={left_out}
              columns={[
                ["Left out", (it) => it.kind],
                ["Why", (it) => it.reason],
              ]}
            />
          )}
        </>
      )}
    />
  );
}

function Deleted(): VNode {
  const { api, may } = usePlace();
  return (
    <List<Schemas["DeletedClient"]>
      target="/v1/deleted-clients"
      columns={[
        ["Name", (it) => it.name],
        ["Deleted", (it) => <When time={it.deleted_at} />],
        ["Kept until", (it) => <When time={it.purge_at} />],
      ]}
      actions={(it) => [
        <Action
          label="Bring back"
          when={may("client/restore/deleted-client")}
          warning="It comes back whole, and still suspended."
          fields={[{ name: "id", label: "Short name", input: word, required: true }]}
          initial={{ id: it.id }}
          run={(values) =>
            api.post(path`/v1/deleted-clients/${it.uid}/restore`, values).then(() => go(`#/${values.id}/overview`))
          }
        />,
        <Action
          label="Purge"
          when={may("client/purge/deleted-client")}
          kind="danger"
          title={`Purge ${it.name}?`}
          warning="All its data is erased. This cannot be undone."
          confirmWith={it.id}
          run={() => api.delete(path`/v1/deleted-clients/${it.uid}`)}
        />,
      ]}
      empty="No deleted client is kept."
    />
  );
}

export function Clients({ segments: [tab] }: ViewProps): VNode {
  const { may, link } = usePlace();
  const all = () => (
    <List<Schemas["Client"]>
      target="/v1/clients"
      searchBy="q"
      columns={[
        ["Name", (it) => <a href={`#/${it.id}/overview`}>{it.name}</a>],
        ["Short name", (it) => it.id],
        ["Status", (it) => (it.status === "suspended" ? <Badge tone="warn">Suspended</Badge> : "Active")],
        ["Created", (it) => <When time={it.created_at} isDay />],
      ]}
      empty="There is no client."
    />
  );
  return (
    <>
      <Heading title="Clients" about="The customers of your portal. Each has its own users, rights and settings.">
        <Restore />
        <AddClient />
      </Heading>
      <Tabs
        base={link("clients")}
        current={tab}
        tabs={[
          ["all", "All", true, all],
          ["deleted", "Deleted", may("client/list/deleted-client"), () => <Deleted />],
        ]}
      />
    </>
  );
}
