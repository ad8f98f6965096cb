# Each name and argument here is one of nixpkgs: look a new one up in its source before you add it.
# Functions list their arguments in full, so that any other is an error.
{
  system,
  config ? { },
  overlays ? [ ],
}:
assert config == { } || config == { allowUnfree = true; };
let
  lib = import ./lib.nix;
  builders = import ./builders.nix { inherit lib system; };

  offered = {
    inherit lib;
    inherit (builders)
      dockerTools
      fetchurl
      mkShell
      runCommand
      stdenv
      writeShellScriptBin
      writeText
      ;
    python3 = import ./python.nix { inherit builders; };
    newScope =
      extra: file: arguments:
      import file (
        builtins.intersectAttrs (builtins.functionArgs (import file)) (pkgs // extra) // arguments
      );
  }
  // import ./programs.nix { inherit lib builders config; };

  pkgs = builtins.foldl' (previous: overlay: previous // overlay pkgs previous) offered overlays;
in
pkgs
