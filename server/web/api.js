// Calls to the HTTP API. A refusal is thrown as an Error with the answer's fields.

export async function call(path, { json, ...options } = {}) {
  // With this header, a 401 does not bring up the browser's own password dialog.
  const headers = { "X-Requested-With": "fetch" };
  if (json !== undefined) {
    Object.assign(options, { method: "POST", body: JSON.stringify(json) });
    headers["Content-Type"] = "application/json";
  }
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("the server does not answer");
  });
  if (response.status === 401 && location.pathname !== "/login") {
    location.replace(`/login?next=${encodeURIComponent(location.pathname)}`);
  }
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const answer = await (isJson ? response.json() : response.text());
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.errorMessage ?? response.statusText), isJson ? answer : {});
}

/** The rows of one of the pages' own queries, as objects. It leaves no profile. */
export async function select(query) {
  const options = { "exec.query_profile.save": "false", "exec.query.max_rows": "0" };
  const answer = await call("/query.json", { json: { query, queryType: "SQL", options } });
  if (answer.queryState === "COMPLETED") return answer.rows;
  throw Object.assign(new Error(answer.errorMessage), answer);
}

/** What the Query page's editor holds. It lasts as long as the tab. */
export const draft = {
  load: () => JSON.parse(sessionStorage.getItem("draft")) ?? { query: "", queryType: "SQL" },
  save(query, queryType) {
    try {
      sessionStorage.setItem("draft", JSON.stringify({ query, queryType }));
    } catch {
      // Too long to keep, which is no reason not to edit it.
    }
  },
};
