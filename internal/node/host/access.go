package host

import "path"

// WorldReadable reports whether every user can reach and read the file that info describes.
func (h *Host) WorldReadable(name string, info Info) bool {
	if info.Mode&0o004 == 0 {
		return false
	}
	resolved, err := h.Resolve(name)
	for dir := path.Dir(resolved); err == nil && dir != "/"; dir = path.Dir(dir) {
		if info, err = h.Lstat(dir); info.Mode&0o001 == 0 {
			return false
		}
	}
	return err == nil
}
