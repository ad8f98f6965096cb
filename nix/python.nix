# The orchestrator as a Python package. pyproject.toml says what it needs and what it ships.
{
  lib,
  python3,
  sourceOf,
}:
let
  inherit (lib.importTOML ../pyproject.toml) build-system project tool;
  wheel = tool.hatch.build.targets.wheel;
  packageFor =
    requirement: python3.pkgs.${builtins.head (builtins.match "([a-z0-9-]+).*" requirement)};
in
python3.pkgs.buildPythonPackage {
  pname = project.name;
  inherit (project) version;
  pyproject = true;

  src = sourceOf {
    paths = [
      ../LICENSE
      ../README.md
      ../pyproject.toml
    ]
    ++ map (path: ../. + "/${path}") (wheel.packages ++ builtins.attrNames wheel.force-include);
  };

  build-system = map packageFor build-system.requires;
  dependencies = map packageFor project.dependencies;
  pythonImportsCheck = [ "tlslab" ];

  meta = {
    inherit (project) description;
    license = lib.licenses.asl20;
    mainProgram = "tlslab";
  };
}
