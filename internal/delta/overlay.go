package delta

import "holdfast/internal/object"

// Overlay guesses what a write would make of a live object, where the server cannot be asked. It removes nothing but list items.
func Overlay(live, manifest *object.Object) *object.Object {
	merged, _ := overlay(live.DeepCopy().Object, manifest.Object).(map[string]any)
	return &object.Object{Object: merged}
}

func overlay(live, declared any) any {
	switch declared := declared.(type) {
	case map[string]any:
		if merged, isMap := live.(map[string]any); isMap {
			for name, value := range declared {
				merged[name] = overlay(merged[name], value)
			}
			return merged
		}
	case []any:
		if merged, isList := live.([]any); isList && len(merged) == len(declared) {
			for i, item := range declared {
				merged[i] = overlay(merged[i], item)
			}
			return merged
		}
	}
	return declared
}
