// Prints each document that a JSON Schema refuses. The arguments are the schema's file, and a file with a list of them.
import { readFileSync } from "node:fs";
import { argv, stdout } from "node:process";
import Ajv from "ajv";

const [schema, documents] = argv.slice(2).map((file) => JSON.parse(readFileSync(file, "utf8")));
const isValid = new Ajv().compile(schema);
stdout.write(JSON.stringify(documents.filter((document) => !isValid(document))));
