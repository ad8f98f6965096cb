# The flake's one HAProxy has `ssl-engine` already, so every engine is measured under the same program.
{
  lib,
  runCommand,
  haproxy,
}:
let
  recipe = lib.importTOML ./recipe.toml;
in
runCommand "${recipe.name}-${haproxy.version}"
  {
    passthru = {
      inherit recipe;
      inherit (haproxy) version;
    };
  }
  ''
    mkdir -p $out/bin
    ln -s ${lib.getExe haproxy} $out/${recipe.programs.haproxy-engine}
  ''
