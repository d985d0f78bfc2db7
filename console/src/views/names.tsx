// Names in place of ids: where they are shown, and where they are chosen.

import type { VNode } from "preact";

import { path } from "../api";
import { once, useLoad } from "../load";
import { type Place, usePlace } from "../place";
import type { Page, Schemas, Values } from "../types";
import { type Option, type Source, matching } from "../ui/picker";

const KINDS: Record<string, { section: string; get: string; unknown: string }> = {
  usr: { section: "users", get: "user/get/user", unknown: "a user" },
  grp: { section: "groups", get: "authz/get/group", unknown: "a group" },
  app: { section: "apps", get: "client/get/app", unknown: "an app" },
  bok: { section: "books", get: "address/get/book", unknown: "a book" },
};

const kindOf = (id: string) => (/^\w{3}_\w+$/.test(id) ? KINDS[id.slice(0, 3)] : undefined);

export function nameOf(user: Schemas["User"]): string {
  return user.display_name ?? ([user.given_name, user.family_name].filter(Boolean).join(" ") || user.username);
}

/** A user, group, app or book, as a link if the reader may follow it. Any other text stays as it is. */
export function Named({ id, name, isPlain }: { id: string; name?: string | null; isPlain?: boolean }): VNode {
  const { api, may, link } = usePlace();
  const kind = kindOf(id);
  const isOpen = kind && may(kind.get, `${kind.section}/${id}`);
  const found = useLoad(id, async () => {
    if (name || !isOpen) return null;
    const target = path`~/${kind.section}/${id}`;
    const record = await once(api.url(target), () => api.get<Values>(target));
    return record.username ? nameOf(record as Schemas["User"]) : (record.name as string);
  });
  const text = name ?? found.data ?? (isOpen && found.isBusy ? "…" : (kind?.unknown ?? id));
  return isOpen && !isPlain && !found.error ? <a href={link(kind.section, id)}>{text}</a> : <>{text}</>;
}

/** What a grant covers. */
export function Scope({ of }: { of: { resource?: string | null; own_only?: boolean } }): VNode {
  const [, id = "", below] = of.resource?.split("/") ?? [];
  const own = of.own_only ? "Own records" : "";
  if (!of.resource) return <>{own || "Everything"}</>;
  if (below || !kindOf(id))
    return (
      <>
        {own} <code>{of.resource}</code>
      </>
    );
  return (
    <>
      {own} {of.resource.startsWith("users/grp_") && "Members of "}
      <Named id={id} />
    </>
  );
}

function listed<T>(address: string, target: string, option: (item: T) => Option): Source {
  return {
    search: async (q, { api, may }) =>
      may(address) ? (await api.get<Page<T>>(target, { q, limit: 8 })).items.map(option) : [],
    show: (id) => <Named id={id} isPlain />,
  };
}

type WithName = { id: string; name: string };
const named =
  (note: string) =>
  (it: WithName): Option => ({ value: it.id, label: it.name, note });

export const users = listed<Schemas["User"]>("user/list/user", "~/users", (it) => ({
  value: it.id,
  label: nameOf(it),
  note: it.email ?? it.username,
}));
export const groups = listed("authz/list/group", "~/groups", named("group"));
export const books = listed("address/list/book", "~/books", named(""));
export const clients = listed<WithName>("client/list/client", "/v1/clients", (it) => ({
  value: it.id,
  label: it.name,
  note: it.id,
}));
export const roles = listed<Schemas["Role"]>("authz/list/role", "~/roles", (it) => ({
  value: it.name,
  label: it.name,
}));
const apps = listed("client/list/app", "~/apps", named("app"));

function joined(...searches: Source["search"][]): Source {
  return {
    ...users,
    search: async (q, place) => (await Promise.all(searches.map((search) => search(q, place)))).flat(),
  };
}

async function usersElsewhere(q: string, { api, may }: Place): Promise<Option[]> {
  if (!q || !may("user/search/user")) return [];
  const { items } = await api.get<Page<Schemas["User"]>>("/v1/users", { q, limit: 8 });
  return items
    .filter((it) => it.client !== api.client)
    .map((it) => ({ value: it.id, label: nameOf(it), note: `of ${it.client}` }));
}

export const subjects = joined(users.search, groups.search, apps.search);
/** An operator can give a role to another client's user too. */
export const grantees = joined(subjects.search, usersElsewhere);

export type Operation = Schemas["OperationDescription"];

export async function catalogue({ api }: Place): Promise<Operation[]> {
  return (await once("catalogue", () => api.get<Page<Operation>>("/v1/bus/operations"))).items;
}

/** A pattern that is typed out is offered too, as a portal can check permissions of its own. */
export function patterns(known: (place: Place) => Promise<Option[]>): Source {
  return {
    async search(q, place) {
      const found = matching(await known(place), q);
      const isNew = /^[\w*-]+\/[\w*-]+\/[\w*-]+$/.test(q) && !found.some((it) => it.value === q);
      return isNew ? [{ value: q, label: q, note: "as typed" }, ...found] : found;
    },
  };
}

export const permissions = patterns(async (place) => {
  const all = new Map([["*/*/*", "Everything"]]);
  for (const { permission, summary } of (await catalogue(place)).filter((it) => it.access !== "public")) {
    const [context, , noun] = permission.split("/");
    all
      .set(`${context}/*/*`, `Everything of the service ${context}`)
      .set(`${context}/*/${noun}`, `Everything with a ${noun}`);
    if (!all.has(permission)) all.set(permission, summary);
  }
  return [...all].map(([value, note]) => ({ value, label: value, note }));
});
