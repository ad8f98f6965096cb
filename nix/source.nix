# A source that holds only these files and folders of the repository, each in its place.
{ lib }:
{
  paths,
  # A pattern for the names to leave out at the top of those folders.
  without ? "",
}:
let
  within = outer: inner: lib.hasPrefix "${toString outer}/" "${toString inner}/";
  isLeftOut =
    path:
    builtins.elem (dirOf path) (map toString paths) && builtins.match without (baseNameOf path) != null;
in
builtins.path {
  name = "source";
  path = ../.;
  filter =
    path: _:
    !lib.hasSuffix ".nix" path
    && !isLeftOut path
    && builtins.any (kept: within kept path || within path kept) paths;
}
