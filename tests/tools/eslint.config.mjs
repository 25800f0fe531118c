import typescript from "typescript-eslint";

export default typescript.config({ ignores: ["**/target/"] }, typescript.configs.recommended);
