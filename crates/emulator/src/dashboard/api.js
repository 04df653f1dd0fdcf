// The emulator's control API. The key is in the address's fragment, which a browser never sends anywhere.

const key = new URLSearchParams(location.hash.slice(1)).get("key") ?? "";

export class Refusal extends Error {}

/**
 * @param {string} method
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(method, route, body) {
  const response = await fetch(`/_vmss/${route}`, {
    method,
    headers: { authorization: `Bearer ${encodeURIComponent(key)}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (response.status === 401) {
    throw new Refusal("This address lacks the emulator's key. Open the whole address that vmss printed.");
  }
  const reply = await response.json();
  if (!response.ok) throw new Refusal(reply.error.message);
  return reply;
}
