package schema

import (
	"fmt"

	"kedge/internal/manifest"
)

func checkMode(v Values) error {
	const setID, sticky, worldWritable = 0o6000, 0o1000, 0o002
	mode := Get[manifest.Mode](v, "mode")
	switch {
	case v["allowPrivileged"] != nil && v["allowPrivileged"] != false:
	case mode&setID != 0:
		return FieldError{"mode", fmt.Sprintf("has the setuid or setgid mode %s, which needs allowPrivileged: true", mode)}
	case mode&worldWritable != 0 && mode&sticky == 0:
		return FieldError{"mode", fmt.Sprintf("has the world-writable mode %s, which needs allowPrivileged: true", mode)}
	}
	return nil
}

func checkLine(v Values) error {
	if v["line"] == nil && (!v.Absent() || v["match"] == nil) {
		return incomplete("desired.line")
	}
	return nil
}

func checkRepository(v Values) error {
	switch signed := v["signingKey"] != nil; {
	case v.Absent():
	case signed && v["unsigned"] == true:
		return FieldError{"unsigned", "has both a signingKey and unsigned: true"}
	case !signed && (v["unsigned"] == nil || v["unsigned"] == false):
		return incomplete("desired.signingKey, or unsigned: true")
	}
	return nil
}

func checkExec(v Values) error {
	if !v.Absent() && v.count("creates", "unless", "onlyIf", "runOn") == 0 {
		return incomplete("a guard, so that a second pass changes nothing: creates, unless, onlyIf or runOn")
	}
	return nil
}

func checkProbe(v Values) error {
	switch probes := v.count("http", "tcp", "command"); {
	case v.Absent():
	case probes == 0:
		return incomplete("one of desired.http, tcp and command")
	case probes > 1:
		return FieldError{"", "has more than one of http, tcp and command"}
	case v["http"] == nil && v.count("status", "contains") > 0:
		return FieldError{"", "has status or contains, which need http"}
	}
	return nil
}
