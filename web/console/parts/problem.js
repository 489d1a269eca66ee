// The one kind of failure that the console expects, and shows to the user.

/** A "no" from the node or from a form, with the field that it is about, if any. */
export class Problem extends Error {
  /** @param {{code: string, detail: string, field?: string}} problem */
  constructor({ code, detail, field }) {
    super(detail);
    this.code = code;
    this.field = field;
  }
}

/** @type {(error: unknown, code: string) => error is Problem} */
export const hasCode = (error, code) => error instanceof Problem && error.code === code;

/** @type {(field: string, detail: string) => Problem} */
export const invalid = (field, detail) => new Problem({ code: "invalid", field, detail });
