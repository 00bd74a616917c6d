package object

import "testing"

var inventory = map[string]ID{
	"shop_web_apps_Deployment": {Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"},
	"_shop__Namespace":         {Kind: "Namespace", Name: "shop"},
	"_a__b_example.com_Thing":  {Group: "example.com", Kind: "Thing", Name: "a__b"},

	"_system__read_all_rbac.authorization.k8s.io_ClusterRole": {Group: rbacGroup, Kind: "ClusterRole", Name: "system:read_all"},
}

func TestInventory(t *testing.T) {
	for text, id := range inventory {
		parsed, err := ParseInventory(text)
		check(t, nil, err)
		check(t, id, parsed)
		check(t, text, id.Inventory())
	}
	if id, err := ParseInventory("shop_web_Deployment"); err == nil {
		t.Errorf("three parts were read as %v", id)
	}
}

func FuzzParseInventory(f *testing.F) {
	for text := range inventory {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseInventory(text); err == nil {
			again, err := ParseInventory(id.Inventory())
			check(t, nil, err)
			check(t, id.Inventory(), again.Inventory())
		}
	})
}
