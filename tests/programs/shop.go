// Uses the tests' package through its generated SDK. It is only compiled.
package main

import (
	"example.com/sdk/shop"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		item, err := shop.NewItem(ctx, "it", &shop.ItemArgs{
			Name: pulumi.String("a"),
			Size: shop.GetDoubleOutput(ctx, shop.GetDoubleOutputArgs{}).Value(),
			Box:  shop.ItemBoxArgs{Fragile: pulumi.Bool(true)},
		})
		if err != nil {
			return err
		}
		var serial pulumi.IntOutput = item.Serial
		ctx.Export("serial", serial)
		return nil
	})
}
